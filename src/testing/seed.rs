//! A seed, and the choices that follow from it.
//!
//! In a *random walk* any ready task is as likely to run next as any other. Under *PCT* (Burckhardt, Kothari, Musuvathi
//! and Nagarakatte, 2010) the one with the highest priority does. Each draws its priority when it starts, and at a few
//! steps the running task drops below all the others.
//!
//! A seed also has a *window* of steps. Outside it nothing is drawn and tasks run in the order in which they became
//! ready, so a narrower window is a schedule with fewer surprises.

/// From the lowest bit: 27 of entropy, 5 for the horizon, and 16 for each end of the window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Seed(pub(super) u64);

const ENTROPY_BITS: u32 = 27;

/// The latest step at which a window can begin or end.
pub(super) const WINDOW_LIMIT: u64 = u16::MAX as u64;

/// The priority of a task that has drawn none. Drawn ones lie around it, and demoted ones below them all.
const PLAIN: u64 = 3 << 62;

/// What a number is drawn for, so that the draws of one step are independent.
#[derive(Clone, Copy)]
pub(super) enum Draw {
    Priority,
    Suspension,
    Demotion,
    Pick,
    Interruption,
    Strategy,
    Worker,
}

impl Seed {
    /// The seed of a run, for a program that has taken up to `steps` so far.
    pub(super) fn of_run(run: usize, steps: u64) -> Seed {
        let horizon = steps.next_power_of_two().ilog2().min(31);
        Seed(run as u64 & ((1 << ENTROPY_BITS) - 1) | u64::from(horizon) << ENTROPY_BITS)
    }

    /// Choices are drawn from step `from` on and before `until`, where 0 means to the end.
    pub(super) fn within(self, from: u64, until: u64) -> Seed {
        Seed(self.0 & u64::from(u32::MAX) | from << 32 | until << 48)
    }

    pub(super) fn is_drawing(self, step: u64) -> bool {
        let (from, until) = (self.0 >> 32 & WINDOW_LIMIT, self.0 >> 48);
        from <= step && (until == 0 || step < until)
    }

    /// The logarithm of how many steps a run is expected to take.
    fn horizon(self) -> u64 {
        match self.0 >> ENTROPY_BITS & 31 {
            0 => 5,
            bits => bits,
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
        let entropy = self.0 & ((1 << ENTROPY_BITS) - 1);
        mix(mix((entropy << 3 | purpose as u64) + 1).wrapping_add(index.wrapping_mul(0x9E37_79B9_7F4A_7C15)))
    }

    /// If not, it is a random walk.
    pub(super) fn is_pct(self) -> bool {
        self.0 & 1 == 1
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
        (self.draw(Draw::Pick, step ^ count << 32) % count) as usize
    }

    /// The next step at which the running task drops below all others, if that lies in the window. Under PCT each
    /// horizon has from one to three.
    pub(super) fn demotion_after(self, step: u64) -> u64 {
        if !self.is_pct() {
            return u64::MAX;
        }
        let (count, horizon) = (1 + self.draw(Draw::Strategy, 0) % 3, self.horizon());
        let nth_in = |period: u64, nth| {
            period << horizon | self.draw(Draw::Demotion, period << 2 | nth) & ((1 << horizon) - 1)
        };
        let first_in = |period| (0..count).map(|nth| nth_in(period, nth)).filter(|&it| it > step).min();
        first_in(step >> horizon).or_else(|| first_in((step >> horizon) + 1)).unwrap_or(u64::MAX)
    }

    /// How many awaits the nth marked future gets through. Small numbers are the likeliest, and any up to four
    /// horizons is possible.
    pub(super) fn awaits_before_interruption(self, nth: u64) -> u64 {
        let bits = 1 + self.draw(Draw::Interruption, 2 * nth) % (self.horizon() + 2);
        self.draw(Draw::Interruption, 2 * nth + 1) & ((1 << bits) - 1)
    }
}

/// A priority below every drawn one, and below those of earlier steps.
pub(super) fn demoted(step: u64) -> u64 {
    (1 << 62) - step
}
