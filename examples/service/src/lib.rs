//! A web service that counts primes: tokio does the I/O, and serrano the arithmetic.
//!
//! | Request | Reply |
//! |---|---|
//! | `GET /primes/N` | how many primes lie below `N`, or status 504 once the time limit has passed |
//! | `GET /running` | how many computations still have a task |

pub mod client;
pub mod primes;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use serrano::RuntimeHandle;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

#[derive(Clone)]
struct App {
    pool: RuntimeHandle,
    time_limit: Duration,
    running: Arc<AtomicUsize>,
}

/// The service's routes, which compute on `pool`.
pub fn router(pool: RuntimeHandle, time_limit: Duration) -> Router {
    Router::new()
        .route("/primes/{below}", get(count_primes))
        .route("/running", get(async |State(app): State<App>| format!("{}\n", app.running.load(Relaxed))))
        .with_state(App { pool, time_limit, running: Arc::default() })
}

/// The time limit drops the job, and so does axum if the client hangs up. Either way its tasks are cancelled.
async fn count_primes(State(app): State<App>, Path(below): Path<u32>) -> (StatusCode, String) {
    // A `lend` keeps its data until the last of its tasks is gone, cancelled or not.
    let job = app.pool.submit(serrano::lend(Computation::begin(app.running), move |cx, computation| {
        cx.spawn(async move { computation.primes = primes::count(0..below).await });
    }));
    match tokio::time::timeout(app.time_limit, job).await {
        Ok(Ok(computation)) => (StatusCode::OK, format!("{}\n", computation.primes)),
        Ok(Err(error)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
        Err(_) => {
            (StatusCode::GATEWAY_TIMEOUT, format!("stopped at the time limit of {:?}\n", app.time_limit))
        }
    }
}

/// Counts as running for as long as it exists.
struct Computation {
    primes: usize,
    running: Arc<AtomicUsize>,
}

impl Computation {
    fn begin(running: Arc<AtomicUsize>) -> Computation {
        running.fetch_add(1, Relaxed);
        Computation { primes: 0, running }
    }
}

impl Drop for Computation {
    fn drop(&mut self) {
        self.running.fetch_sub(1, Relaxed);
    }
}
