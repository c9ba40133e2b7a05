"""Descents from random starts, until the best minimum has been found often enough.

Python only alternates two kernels: one chooses the next trial of every series, and the other runs
those trials. A series' choices depend on nothing but its own trials.

A *full* search goes in rounds. A round descends from fresh starts, and then draws one component
after another anew while that helps. The search ends once the best candidate, its *leader*, has
outlasted enough rounds. A *brief* search tests a known minimum with single trials, within a budget.
"""

import math
from enum import IntEnum

import numpy as np

from fitwell.arrays import Array, Indices
from fitwell.models.curves.search.projection import (
    BY_CHANCE,
    CANCELS,
    IS_ADEQUATE,
    IS_NOISE,
    LOWER,
    OUTCOME,
    RSS,
    UNEXPLAINED,
    VALUES,
    Candidates,
    Outcome,
    beats,
    is_convincing,
    is_exact,
    least_significance,
    significance,
    ties,
)
from fitwell.models.curves.search.sampling import Sampler
from fitwell.models.curves.search.separable import (
    FEW_STEPS,
    FOUND,
    GUIDE,
    MANY_STEPS,
    SeparableProblem,
    Series,
    Traits,
    Trial,
    evaluate,
)
from fitwell.numerics.jit import INTS, MATRICES_OUT, MATRIX, VECTOR, kernel, subroutine
from fitwell.numerics.tables import Format, RecordType, Table, TableType
from fitwell.numerics.vectors import set_multiple

# A descent begins at the best of this many draws for each parameter, in turn. The best of many is
# a good start, but is much the same start each time.
_DRAWS = 8, 3, 2, 16, 1
# They grow in number while the leader leaves this share of the variation of y.
_LOST = 0.5

# A descent goes on past its first steps if its RSS is within this factor of the leader's.
_PROMISING = 1.5

# Finding the leader again counts as much as this many rounds that find nothing better.
_CONFIRMATION = 4
# A leader that is not convincing must outlast this many more for each nonlinear parameter, up to a
# limit, which is also that on the trials of a brief search.
_EXTRA_ROUNDS, _MOST_EXTRA_ROUNDS = 8, 40
# The search also ends after this many passes over the rows, times the square of the number of
# nonlinear parameters, and half as many again for each component. That is several times what the
# hardest of some thousand problems took to show its best minimum.
_PASSES = 400
# And after this much work at most, a few seconds' worth.
_MOST_WORK = 4e9

# A start is shown to be a bad one by a minimum that is lower by this share.
DECISIVE = 0.05
# A brief search has this many times its budget if a component is of no use, and this many if a
# pattern is left as well.
_FOR_IDLE, _FOR_MISPLACED = 3.0, 8.0
# Descents in which the same parameter diverges end closer together than this share.
_DISTINCT = 1e-3

# With more nonlinear parameters than this, a wrong fit can leave residuals that pass for noise.
_FEW = 3
# So it can on fewer rows than this.
_TELLING_ROWS = 20

# Until the leader is convincing, every so many rounds also try draws by units alone. A formula with
# several parameters that act in more than one place can mislead the rules, and always gets them.
_BY_UNITS = 3

# Of equal fits, one is tamer if its most extreme parameter has this many fewer digits.
_TAMER = 6.0

# A step or a count of cycles is moved at most this many times.
_MOST_SHIFTS = 50
# A step is tried in the gaps this many rows away, on either side.
_ROWS_AWAY = np.outer([-1, 1], np.r_[0:12, np.geomspace(12, 1e5, 32).astype(int)]).ravel()

# After those of its trial, a search keeps these candidates.
_ROUND_BEST, _LEADER = 2, 3
_KNOWN = 4  # the minimum that a brief search tests
_START = 5  # the given values, unfitted
_CANDIDATES = 6


class _Move(IntEnum):
    """What a trial does."""

    BEGIN = 0  # nothing: the search has not begun
    FRESH = 1  # draws every parameter that is not to keep its start
    BY_UNITS = 2  # does the same by dimensional analysis
    REDRAW = 3  # draws one component
    MIRROR = 4  # turns a negative exponent positive
    END = 5  # nothing: the search is over


class _Search(Trial):
    """How far the search of one series has come, and its present trial."""

    allowance: float  # the work that a brief search is given, or infinity for a full one
    move: int  # that of the last trial
    rounds: int  # those that have ended
    cycle: int  # the rounds before this one that began with fresh starts
    keeps_start: bool  # its fresh starts keep the values that were given
    waves_of: int  # the candidate whose residuals are searched for waves
    fine: bool  # for waves shorter than the rows' mean gap too
    calm: int  # rounds since the leader changed, where finding it again counts for more
    patience: int  # the `calm` at which a convincing leader is accepted
    convinced: bool
    confirms: bool  # this round's fresh start found the leader again
    component: int  # the last that was drawn anew
    idle: int  # components that have been drawn anew since that last helped
    exponent: int  # the next parameter that may need to be mirrored


_SEARCH = Format.of(_Search)
_NO_BUDGETS = np.empty(0)


def full_search(problem: SeparableProblem, starts: Array, seed: int) -> Candidates:
    """The lowest candidates found. A start is NaN for a parameter of which nothing is known."""
    kept = np.zeros((len(starts), _CANDIDATES, Candidates.width(problem.formula.size)))
    return _multistart(problem, starts, kept, _NO_BUDGETS, seed)


def brief_search(
    problem: SeparableProblem, known: Candidates, budgets: Array, seed: int
) -> Candidates:
    """The lowest candidates found within these budgets, or sooner if one is far below the known."""
    kept = known.table[:, None].repeat(_CANDIDATES, 1)
    if problem.formula.thresholds:
        for j in np.isfinite(known.rss).nonzero()[0].tolist():
            kept[j, FOUND] = shift_steps(problem.only(j), known[j]).table
    return _multistart(problem, known.values.copy(), kept, budgets, seed)


def _multistart(
    problem: SeparableProblem, starts: Array, kept: Array, budgets: Array, seed: int
) -> Candidates:
    formula, searches = problem.formula, _SEARCH.zeros(len(starts))
    state = formula.traits, problem.table, problem.which, starts, budgets, searches, kept
    while (due := _choose_trials(*state))[0]:
        by_units = formula.sampler_by_units if due[1] else formula.sampler  # made on first need
        if formula.wave_features or formula.thresholds:
            _run_with_help(problem, searches, kept, seed, by_units)
        else:
            problem.run(searches, kept, seed, by_units)
    return Candidates(kept[:, _LEADER])


def _run_with_help(
    problem: SeparableProblem, searches: Table, kept: Array, seed: int, by_units: Sampler
) -> None:
    """Periodograms and steps need sorting and an FFT, which are left to NumPy."""
    records = _SEARCH.records(searches)
    drawing = (records["move"] < _Move.MIRROR.value).nonzero()[0].tolist()
    for j in drawing if problem.formula.wave_features else ():
        guide = Candidates(kept[j, records["waves_of"][j]])
        problem.only(j).favour_waves(guide, records["fine"].item(j))
    problem.run(searches, kept, seed, by_units)
    for j in drawing if problem.formula.thresholds else ():
        if kept[j, FOUND, RSS] < records["promising"][j]:
            kept[j, FOUND] = shift_steps(problem.only(j), Candidates(kept[j, FOUND])).table


# The kernel that chooses trials. `kept` has the candidates of one series.


@subroutine()
def _copy(kept: Array, source: int, target: int) -> None:
    set_multiple(kept[target], 1.0, kept[source])


@subroutine()
def _start_trial(search: _Search, kept: Array, move: int, base: int) -> None:
    """Set up a descent from the candidate `base`, with nothing drawn anew so far."""
    _copy(kept, base, FOUND)
    _copy(kept, base, GUIDE)
    search.move, search.is_due, search.by_units = move, True, move == _Move.BY_UNITS
    search.draws, search.number = 0, search.number + (move != _Move.MIRROR)
    search.steps, search.more_steps = FEW_STEPS, 0 if move == _Move.MIRROR else MANY_STEPS
    search.promising = _PROMISING * kept[_LEADER, RSS]
    if move == _Move.REDRAW:
        search.waves_of, search.fine = GUIDE, False


@subroutine()
def _draw(search: _Search, kept: Array, mask: Indices, draws: int, keeps_known: bool) -> None:
    """Have the trial draw the parameters of a mask, or only those of them that have no value."""
    values = kept[FOUND, VALUES:]
    for k in range(len(mask)):
        if mask[k] and (math.isnan(values[k]) or not keeps_known):
            values[k], search.draws = math.nan, search.draws + draws


@subroutine()
def _start_fresh(traits: Traits, series: Series, search: _Search, kept: Array, move: int) -> None:
    draws = _DRAWS[search.cycle % len(_DRAWS)]
    if kept[_LEADER, RSS] > _LOST * series.tss:
        draws *= 1 + search.cycle // len(_DRAWS)
    _start_trial(search, kept, move, _START)
    _draw(search, kept, traits.sampled, draws, search.keeps_start)


@subroutine()
def _is_leader(found: Array, leader: Array) -> bool:
    """Whether a descent has found the leader's minimum again, or diverged as the leader does."""
    diverges = max(found[OUTCOME], leader[OUTCOME]) < Outcome.MINIMUM.value
    is_near = abs(found[RSS] - leader[RSS]) < _DISTINCT * found[RSS]
    return bool(ties(found, leader) or (diverges and is_near))


@subroutine()
def _extremity(candidate: Array) -> float:
    """The most digits that a value has before or after the point."""
    digits = 0.0
    for k in range(VALUES, (len(candidate) + VALUES) // 2):
        if 0.0 < abs(candidate[k]) < math.inf:
            digits = max(digits, abs(math.log10(abs(candidate[k]))))
    return digits


@subroutine()
def _is_tamer(candidate: Array, than: Array) -> bool:
    """Where the data leave parameters open, 1e200 is as good a value as 1, but of less use."""
    is_as_good = ties(candidate, than) and not beats(than, candidate, LOWER)
    return bool(is_as_good and _extremity(candidate) + _TAMER < _extremity(than))


@subroutine()
def _misleads_rules(traits: Traits) -> bool:
    return traits.has_repeats and len(traits.nonlinear) >= _FEW


@subroutine()
def _patience(traits: Traits, rows: int, missing: int) -> int:
    """The calm rounds after which a convincing leader is accepted."""
    if len(traits.nonlinear) > _FEW or _misleads_rules(traits):
        return _CONFIRMATION * (len(traits.nonlinear) + len(traits.components))
    # One shape that one parameter bends cannot explain the data in two ways, unless it repeats.
    is_plain = len(traits.nonlinear) == traits.shapes == missing == 1 and not traits.has_waves
    if is_plain and rows >= _TELLING_ROWS:
        return 0
    return _CONFIRMATION * max(len(traits.nonlinear) - 1, len(traits.components), 1)


@subroutine()
def _extra_rounds(traits: Traits, leader: Array) -> int:
    """The further rounds that a leader must outlast if it is not convincing."""
    if traits.has_waves or traits.has_corners:  # even one parameter has many minima
        return _MOST_EXTRA_ROUNDS
    only_diverges = leader[IS_ADEQUATE] > 0.0 and len(traits.nonlinear) <= _FEW
    return min(_EXTRA_ROUNDS * (1 if only_diverges else len(traits.nonlinear)), _MOST_EXTRA_ROUNDS)


@subroutine()
def _end_round(traits: Traits, search: _Search, kept: Array) -> bool:
    """Let the best of a full search's round challenge the leader. Returns whether it is over."""
    best, leader = kept[_ROUND_BEST], kept[_LEADER]
    # Redrawing leads many ways to one trap, so it can only confirm a convincing leader.
    is_again = _is_leader(best, leader)
    search.calm += _CONFIRMATION if is_again and (search.confirms or search.convinced) else 1
    search.rounds += 1
    if beats(best, leader, LOWER):
        search.calm = search.calm if is_again else 0
        # Two peaks side by side look much like a large one less a smaller one.
        is_suspect = traits.has_corners or (len(traits.nonlinear) > _FEW and best[CANCELS] > 0.0)
        search.convinced = is_convincing(best) and not is_suspect
        _copy(kept, _ROUND_BEST, _LEADER)
    elif not search.convinced and _is_tamer(best, leader):
        _copy(kept, _ROUND_BEST, _LEADER)
    if search.convinced:
        return bool(search.calm >= search.patience or is_exact(leader))
    return search.calm >= search.patience + _extra_rounds(traits, leader)


@subroutine()
def _next_round(traits: Traits, series: Series, search: _Search, kept: Array) -> None:
    """Begin a round of a full search, unless the search is over."""
    missing = 0
    for k in traits.nonlinear:
        missing += math.isnan(kept[_START, VALUES + k])
    if search.number == 0:
        passes = _PASSES * len(traits.nonlinear) ** 2 * (1.0 + len(traits.components) / 2.0)
        search.budget = series.work + min(passes * series.pass_work, _MOST_WORK)
        search.patience = _patience(traits, series.n, missing)
    elif _end_round(traits, search, kept) or series.work >= search.budget:
        return
    # A partial start serves every other round, and a full one the first.
    search.keeps_start = search.rounds == 0 or (search.rounds % 2 == 0 and missing > 0)
    # Later rounds take turns at waves in y, waves that the leader leaves, and shorter ones.
    turn = search.rounds % 3 if search.rounds > _FEW else 0
    search.waves_of, search.fine = _LEADER if turn == 1 else _START, turn == 2
    search.cycle = search.rounds
    _start_fresh(traits, series, search, kept, _Move.FRESH.value)


@subroutine()
def _weakest(traits: Traits, candidate: Array, rank: int) -> int:
    """The least significant component, or the one `rank` places after it."""
    values, errors = candidate[VALUES:], candidate[VALUES + len(traits.sampled) :]
    amplitudes, chosen = traits.scales, 0
    for c in range(len(traits.components)):
        own, weaker = significance(amplitudes[c], values, errors), 0
        for d in range(len(traits.components)):
            other = significance(amplitudes[d], values, errors)
            weaker += other < own or (other == own and d < c)
        chosen = c if weaker == rank % len(traits.components) else chosen
    return chosen


@subroutine()
def _next_turn(traits: Traits, series: Series, search: _Search, kept: Array) -> None:
    """Choose the next trial of a brief search, unless the search is over.

    A fresh start takes turns with redrawing the least significant component, and one other. Each
    lower minimum earns the allowance again, since it shows that there are several.
    """
    known, best, turn = kept[_KNOWN], kept[_ROUND_BEST], search.rounds
    terms = len(traits.amplitudes)
    # Two terms that undo each other go straight back if only one of them is drawn anew.
    cancels = terms > 1 and known[CANCELS] > 0.0
    if turn == 0:
        values, errors = known[VALUES:], known[VALUES + len(traits.sampled) :]
        weakest = least_significance(traits.amplitudes, values, errors)
        if cancels or weakest * series.n < BY_CHANCE * known[RSS]:
            is_random = known[IS_NOISE] > 0.0 and not traits.has_waves
            search.allowance *= _FOR_IDLE if is_random else _FOR_MISPLACED
        search.budget = series.work + search.allowance
    if beats(best, kept[_LEADER], _DISTINCT):
        _copy(kept, _ROUND_BEST, _LEADER)
        search.budget += search.allowance
    # A wave has so many minima that each kind of move is tried, whatever the budget.
    fewest = 3 if traits.has_waves and len(traits.components) else 0
    fewest *= 2 if known[RSS] > UNEXPLAINED * series.tss else 1
    is_spent = (series.work >= search.budget and turn >= fewest) or turn == _MOST_EXTRA_ROUNDS
    if is_spent or beats(best, known, DECISIVE):
        if beats(best, kept[_LEADER], LOWER) and not ties(best, known):
            _copy(kept, _ROUND_BEST, _LEADER)
        return

    search.rounds += 1
    cycle, move = divmod(turn + (terms > 1), 3) if len(traits.components) else (turn, 0)
    if move == 0:
        search.waves_of, search.fine = _START if cycle % 2 else _LEADER, False
        search.cycle = cycle
        _start_fresh(traits, series, search, kept, _Move.FRESH.value)
        return
    _start_trial(search, kept, _Move.REDRAW.value, _LEADER)
    first = 0 if move == 1 else 1 + cycle
    for rank in range(first, first + (2 if move == 1 and cancels else 1)):
        component = _weakest(traits, kept[_LEADER], rank)
        _draw(search, kept, traits.components[component], _DRAWS[0], False)


@subroutine()
def _continue_round(traits: Traits, series: Series, search: _Search, kept: Array) -> None:
    """Take in the trial that has ended, and choose the next one of its round, if there is one."""
    found, best, leader, move = kept[FOUND], kept[_ROUND_BEST], kept[_LEADER], search.move
    is_full, search.move = search.allowance == math.inf, _Move.END.value
    components = len(traits.components)
    if move <= _Move.FRESH or (move == _Move.REDRAW and not is_full):
        _copy(kept, FOUND, _ROUND_BEST)
        search.exponent = 0
    elif beats(found, best, LOWER) and (move != _Move.BY_UNITS or beats(found, leader, LOWER)):
        search.idle = search.idle if ties(found, best) else 0
        search.idle = components if _is_leader(found, leader) else search.idle
        _copy(kept, FOUND, _ROUND_BEST)

    is_turn_of_units = not search.convinced and search.cycle % _BY_UNITS == _BY_UNITS - 1
    if move == _Move.FRESH and (_misleads_rules(traits) or is_turn_of_units):
        return _start_fresh(traits, series, search, kept, _Move.BY_UNITS.value)

    if move == _Move.FRESH or move == _Move.BY_UNITS:
        search.confirms, search.component = _is_leader(best, leader), search.number
        search.idle = components if search.confirms and search.convinced else 0
    is_good = is_exact(best) or (len(traits.nonlinear) <= _FEW and is_convincing(best))
    may_redraw = is_full and move != _Move.MIRROR and series.work < search.budget
    if may_redraw and search.idle < components and best[RSS] < math.inf and not is_good:
        search.component, search.idle = (search.component + 1) % components, search.idle + 1
        _start_trial(search, kept, _Move.REDRAW.value, _ROUND_BEST)
        draws = _DRAWS[search.rounds % len(_DRAWS)]
        return _draw(search, kept, traits.components[search.component], draws, False)

    # A skewed curve has a near twin with a negative exponent, which people seldom mean.
    if beats(best, leader, LOWER) or (not is_full and search.rounds == 0):
        for k in range(search.exponent, len(traits.sampled)):
            if traits.exponents[k] and best[VALUES + k] < 0.0:
                search.exponent = k + 1
                _start_trial(search, kept, _Move.MIRROR.value, _ROUND_BEST)
                found[VALUES + k] *= -1.0
                return None
    return None


@subroutine()
def _begin(search: _Search, kept: Array, start: Array, allowance: float) -> None:
    """A brief search comes with its known minimum in `kept`. A full one knows only its start."""
    search.allowance = allowance
    for c in range(_START if allowance < math.inf else 0, _CANDIDATES):
        kept[c, RSS] = math.inf
        set_multiple(kept[c, VALUES : VALUES + len(start)], 1.0, start)


@kernel(
    *(RecordType(Traits), TableType(Series), INTS, MATRIX, VECTOR),
    *(TableType(_Search), MATRICES_OUT),
    allocates=False,
    brief=True,
)
def _choose_trials(
    traits: Traits,
    all_series: Table,
    which: Indices,
    starts: Array,
    budgets: Array,
    searches: Table,
    all_kept: Array,
) -> tuple[bool, bool]:
    """Take in the trials that have ended, and choose the next.

    Returns whether any is due, and whether any of those draws by units.
    """
    is_any_due = is_any_by_units = False
    for j in range(len(searches)):
        series, search, kept = all_series[which[j]], searches[j], all_kept[j]
        if search.move == _Move.END:
            continue
        if search.move == _Move.BEGIN:
            _begin(search, kept, starts[j], budgets[j] if len(budgets) else math.inf)
        _continue_round(traits, series, search, kept)
        if not search.is_due and search.allowance == math.inf:
            _next_round(traits, series, search, kept)
        elif not search.is_due:
            _next_turn(traits, series, search, kept)
        is_any_due |= search.is_due
        is_any_by_units |= search.is_due and search.by_units
    return is_any_due, is_any_by_units


# Moves between minima that a descent cannot make and a random start would seldom hit. Each takes a
# problem of one series.


def _best_of(problem: SeparableProblem, base: Candidates, k: int, tried: Array) -> Candidates:
    """The descent from the best of some values of parameter k."""
    starts = base.values[None].repeat(len(tried), 0)
    starts[:, k] = tried
    each = problem.take(np.zeros(len(tried), int)).descend(starts, 0)
    return problem.descend(starts[each.rss.argmin()], MANY_STEPS)


def shift_steps(problem: SeparableProblem, candidate: Candidates) -> Candidates:
    """Move each step to the best gap between rows. It has no derivative that would lead there."""
    x = problem.sample.x
    for k, tape in problem.formula.thresholds:
        for _ in range(_MOST_SHIFTS):
            argument, slope = evaluate(tape, candidate.values, x)
            crossings = np.sort(candidate.values[k] - argument / slope)
            before, after = crossings[:-1], crossings[1:]
            middles = (after + before) / 2.0
            if not len(middles := middles[np.isfinite(middles) & (before < after)]):
                break
            here = np.abs(middles - candidate.values[k]).argmin()
            tried = middles[np.bincount((here + _ROWS_AWAY) % len(middles)).nonzero()]
            previous, shifted = candidate, _best_of(problem, candidate, k, tried)
            candidate = previous if previous.beats(shifted) else shifted
            if not candidate.beats(previous):
                break
    return candidate


def shift_cycles(problem: SeparableProblem, candidate: Candidates) -> Candidates:
    """Try more or fewer half cycles between 0 and the data: 1, 2, 4 and so on, while that helps.

    A wave without a phase, such as sin(w*x), on an x far from 0 has a minimum for each count.
    """
    for k, wave in problem.formula.lone_frequencies:
        for _ in range(_MOST_SHIFTS):
            ends = problem.sample.x[[0, -1]]
            first, last = evaluate(problem.formula.angles, candidate.values, ends)[wave].tolist()
            if not math.pi < abs(last - first) + math.pi < abs(first + last) / 2.0 < math.inf:
                break
            half_cycles = abs(first + last) / math.tau
            shares = 2.0 ** np.arange(math.log2(half_cycles)) / half_cycles
            ratios = np.r_[1.0 + shares, 1.0 - shares]  # k is a frequency, or else a period
            tried = candidate.values[k] * np.r_[ratios, 1 / ratios]
            if not (shifted := _best_of(problem, candidate, k, tried)).beats(candidate):
                break
            candidate = shifted
    return candidate
