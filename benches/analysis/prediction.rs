//! The speed-up on two workers: as predicted from a recording on one, and as it really is.

use crate::common::settings::Settings;
use crate::common::{median, serrano_pool};
use crate::races::{Arrays, Bare, Kernel, unrecorded};
use serrano::Policy;
use serrano::analysis::{Cost, Recorder};

pub fn measure(settings: &Settings) {
    if !settings.wants_row("prediction") {
        return;
    }
    let pools = [1, 2].map(|workers| serrano_pool(workers, Policy::Adaptive));
    println!("\n{:34} {:>9} {:>9}", "prediction of the speed-up on 2", "predicted", "real");
    for (name, kernel) in [
        ("matrix product by row", Kernel::ProductByRow),
        ("Smith-Waterman, 4 × 4 tiles", Kernel::SmithWaterman(1024)),
        ("Smith-Waterman, 2 × 2 tiles", Kernel::SmithWaterman(2048)),
    ] {
        let (mut predicted, mut real) = (Vec::new(), Vec::new());
        for _ in 0..settings.repetitions.unwrap_or(5) {
            let arrays = Arrays::<Bare>::new(kernel);
            let recorder = Recorder::new().runtime(&pools[0]).cost(Cost::Time);
            predicted
                .push(recorder.record(|cx| arrays.compute(cx, kernel)).1.speedups(Policy::Adaptive)[1].1);
            let [one, two] = pools.each_ref().map(|pool| unrecorded::<Bare>(pool, kernel));
            assert_eq!([one.1, two.1], [arrays.checksum(kernel); 2]);
            real.push(one.0 / two.0);
        }
        println!("  {name:32} {:9.2} {:9.2}", median(&mut predicted), median(&mut real));
    }
}
