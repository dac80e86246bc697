//! The "Threads needed" program of Rice University's COMP 322 course.

use serrano::{Cx, finish};

/// Runs statements 1 to 8. Two tasks can be waiting at once, and six statements can be running.
pub async fn threads_needed<'env>(cx: Cx<'env>, statement: &'env (impl Fn(u8) + Sync)) {
    finish(async move {
        cx.spawn(async move { statement(1) });
        finish(async move {
            cx.spawn(async move {
                finish(async move {
                    cx.spawn(async move { statement(2) });
                    statement(3);
                })
                .await;
                statement(4);
            });
            cx.spawn(async move {
                cx.spawn(async move { statement(5) });
                statement(6);
            });
            statement(7);
        })
        .await;
        statement(8);
    })
    .await;
}
