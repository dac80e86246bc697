//! A seed, and the choices that follow from it.
//!
//! Under *PCT* (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010) the ready task with the highest priority runs
//! next. Each draws its priority when it starts, and at a few steps the running task drops below all the others. The
//! other seeds are random walks, of the two kinds of [`Strategy`].
//!
//! A seed also has a *window* of steps. Outside it nothing is drawn and tasks run in the order in which they became
//! ready, so a narrower window is a schedule with fewer surprises.

/// From the lowest bit: 25 of entropy, 7 for the horizon, and 16 for each end of the window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Seed(pub(super) u64);

const ENTROPY_BITS: u32 = 25;

/// The fraction of the golden ratio, in 64 bits. Its multiples spread evenly, however few are taken.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// The latest step at which a window can begin or end.
pub(super) const WINDOW_LIMIT: u64 = u16::MAX as u64;

/// The priority of a task that has drawn none. Drawn ones lie around it, and demoted ones below them all.
const PLAIN: u64 = 3 << 62;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strategy {
    /// A walk that switches at half of the awaits, to any ready task.
    Walk,
    /// A walk that switches at most awaits, and as a rule to the task that has waited longest. It finds the faults that
    /// need many tasks to be halfway at once.
    Lockstep,
    Pct,
}

/// What a number is drawn for, so that the draws of one step are independent.
#[derive(Clone, Copy)]
pub(super) enum Draw {
    Priority,
    Suspension,
    Demotion,
    Pick,
    Interruption,
    Depth,
    Worker,
}

impl Seed {
    /// The seed of a run, for a program that has taken up to `steps` so far.
    pub(super) fn of_run(run: usize, steps: u64) -> Seed {
        let shift = steps.max(4).ilog2().min(32) - 2;
        let code =
            if steps == 0 { 0 } else { 4 * u64::from(shift) + steps.div_ceil(1 << shift).clamp(4, 8) - 3 };
        Seed(run as u64 & ((1 << ENTROPY_BITS) - 1) | code << ENTROPY_BITS)
    }

    /// Choices are drawn from step `from` on and before `until`, where 0 means to the end.
    pub(super) fn within(self, from: u64, until: u64) -> Seed {
        Seed(self.0 & u64::from(u32::MAX) | from << 32 | until << 48)
    }

    pub(super) fn is_drawing(self, step: u64) -> bool {
        let (from, until) = (self.0 >> 32 & WINDOW_LIMIT, self.0 >> 48);
        from <= step && (until == 0 || step < until)
    }

    fn entropy(self) -> u64 {
        self.0 & ((1 << ENTROPY_BITS) - 1)
    }

    /// How many steps a run is expected to take. Its code has four values for each power of two, and 0 for a guess.
    fn horizon(self) -> u64 {
        match (self.0 >> ENTROPY_BITS & 127).checked_sub(1) {
            None => 32,
            Some(code) => (4 + code % 4) << (code / 4),
        }
    }

    /// A function of the entropy and the arguments alone, so that moving the window changes no other draw.
    pub(super) fn draw(self, purpose: Draw, index: u64) -> u64 {
        // The finaliser of SplitMix64.
        let mix = |x: u64| {
            let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
            x ^ x >> 31
        };
        mix(mix((self.entropy() << 3 | purpose as u64) + 1).wrapping_add(index.wrapping_mul(GOLDEN)))
    }

    /// A walk finds its faults in a few runs or not at all, while PCT needs about as many runs as there are steps.
    pub(super) fn strategy(self) -> Strategy {
        match self.0 & 7 {
            0 => Strategy::Lockstep,
            2 => Strategy::Walk,
            _ => Strategy::Pct,
        }
    }

    /// Inside the window, true with one chance in two, or if it `is_likely` with fifteen in sixteen.
    pub(super) fn suspends(self, step: u64, is_likely: bool) -> bool {
        self.is_drawing(step) && self.draw(Draw::Suspension, step) & 15 < if is_likely { 15 } else { 8 }
    }

    pub(super) fn priority(self, step: u64, index: u64) -> u64 {
        if self.is_drawing(step) { 1 << 63 | self.draw(Draw::Priority, index) } else { PLAIN }
    }

    /// One of `count` things that are in the order of their age, or 0 if there are none.
    pub(super) fn pick(self, step: u64, count: usize) -> usize {
        let count = count as u64;
        if count < 2 || !self.is_drawing(step) {
            return 0;
        }
        // Several picks may fall in one step.
        let drawn = self.draw(Draw::Pick, step ^ count << 32);
        if self.strategy() == Strategy::Lockstep && drawn >> 60 != 0 { 0 } else { (drawn % count) as usize }
    }

    /// The next step at which the running task drops below all others, if that lies in the window. Under PCT each
    /// horizon has up to three, and most often one.
    pub(super) fn demotion_after(self, step: u64) -> u64 {
        if self.strategy() != Strategy::Pct {
            return u64::MAX;
        }
        let (count, horizon) =
            ([0, 1, 1, 1, 1, 2, 2, 3][self.draw(Draw::Depth, 0) as usize % 8], self.horizon());
        let nth_in = |period: u64, nth| {
            // Successive runs take the steps in turn, where chance would try some twice and others never.
            let fraction = match (period, nth) {
                (0, 0) => self.entropy().wrapping_mul(GOLDEN),
                _ => self.draw(Draw::Demotion, period << 2 | nth),
            };
            period * horizon + 1 + ((u128::from(fraction) * u128::from(horizon)) >> 64) as u64
        };
        let first_in = |period| (0..count).map(|nth| nth_in(period, nth)).filter(|&it| it > step).min();
        first_in(step / horizon).or_else(|| first_in(step / horizon + 1)).unwrap_or(u64::MAX)
    }

    /// How many awaits the nth marked future gets through. Small numbers are the likeliest, and any up to four
    /// horizons is possible.
    pub(super) fn awaits_before_interruption(self, nth: u64) -> u64 {
        let bits = 1 + self.draw(Draw::Interruption, 2 * nth)
            % u64::from(self.horizon().next_power_of_two().ilog2() + 2);
        self.draw(Draw::Interruption, 2 * nth + 1) & ((1 << bits) - 1)
    }
}

/// A priority below every drawn one, and below those of earlier steps.
pub(super) fn demoted(step: u64) -> u64 {
    (1 << 62) - step
}
