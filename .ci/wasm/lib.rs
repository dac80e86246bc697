use serrano::sync;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn panicked(message: *const u8, length: usize);
}

#[unsafe(no_mangle)]
extern "C" fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.to_string();
        panicked(message.as_ptr(), message.len());
    }));
}

#[unsafe(no_mangle)]
extern "C" fn joins() {
    fn fib(n: u32) -> u32 {
        if n < 2 {
            return n;
        }
        let (a, b) = sync::join(|| fib(n - 1), || fib(n - 2));
        a + b
    }
    assert_eq!(fib(20), 6765);
}

#[unsafe(no_mangle)]
extern "C" fn scopes() {
    let ran = AtomicU32::new(0);
    sync::scope(|scope| {
        for _ in 0..100 {
            scope.spawn(|scope| scope.spawn(|_| sync::forall(0..10, |_| _ = ran.fetch_add(1, Relaxed))));
        }
    });
    assert_eq!(ran.into_inner(), 1000);
}

#[unsafe(no_mangle)]
extern "C" fn loops() {
    assert_eq!(sync::map_reduce(0..100_000_u64, |n| n, |a, b| a + b), Some(4_999_950_000));
    assert_eq!(sync::map(0..4, |n| n * n), [0, 1, 4, 9]);
    assert_eq!(sync::try_forall(0..1000, |n| if n == 700 { Err(n) } else { Ok(()) }), Err(700));
}

#[unsafe(no_mangle)]
extern "C" fn sorts() {
    for sort in [sync::sort, sync::sort_unstable] {
        let mut numbers: Vec<u32> = (0..20_000).map(|n| n * 7919 % 20_000).collect();
        sort(&mut numbers);
        assert!(numbers.into_iter().eq(0..20_000));
    }
}

#[unsafe(no_mangle)]
extern "C" fn building_a_runtime() {
    assert_eq!(serrano::Runtime::builder().build().unwrap_err().kind(), serrano::ErrorKind::ThreadStart);
}

#[unsafe(no_mangle)]
extern "C" fn tasks() {
    serrano::run(async |cx| cx.spawn(async {}));
}

#[unsafe(no_mangle)]
extern "C" fn rayon_calls() {
    static RAN: AtomicU32 = AtomicU32::new(0);
    let count = || _ = RAN.fetch_add(1, Relaxed);
    assert_eq!(
        rayon_core::join(rayon_core::current_thread_index, rayon_core::current_num_threads),
        (Some(0), 1)
    );
    rayon_core::scope(|scope| scope.spawn(|_| count()));
    rayon_core::in_place_scope_fifo(|scope| scope.spawn_fifo(|_| count()));
    rayon_core::spawn(count);
    rayon_core::yield_now();
    rayon_core::broadcast(|_| count());
    assert_eq!(RAN.load(Relaxed), 4);
    assert!(rayon_core::ThreadPoolBuilder::new().build().is_err());
}
