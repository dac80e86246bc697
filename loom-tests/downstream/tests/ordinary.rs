//! Tests on real threads pass with the feature on, whether or not a cfg is set too.

use serrano_downstream::Counter;

#[test]
fn a_runtime_works_beside_the_feature() {
    let runtime = serrano::Runtime::builder().workers(2).build().unwrap();
    let total = serrano::Isolated::new(0);
    runtime.run(async |cx| (1..=100).for_each(|n| cx.spawn(add(&total, n))));
    assert_eq!(total.into_inner(), 5050);
    assert_eq!(serrano::sync::join(|| 6, || 7), (6, 7));
}

async fn add(total: &serrano::Isolated<u32>, n: u32) {
    total.with(|total| *total += n).await;
}

/// Loom's types would panic here, outside a model.
#[test]
#[cfg_attr(any(loom, serrano_loom), ignore = "the counter is loom's")]
fn the_feature_alone_changes_nothing() {
    let counter = Counter::default();
    serrano::run(async |cx| (0..100).for_each(|_| cx.spawn(async { counter.add_one() })));
    assert_eq!(counter.get(), 100);
}

#[test]
#[cfg(not(loom))]
fn tokio_keeps_its_sockets() {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = tokio.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    assert_ne!(listener.local_addr().unwrap().port(), 0);
}
