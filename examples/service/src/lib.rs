//! A web service that counts primes: tokio does the I/O, and serrano the arithmetic.
//!
//! | Request | Reply |
//! |---|---|
//! | `GET /primes/N` | how many primes lie below `N`, or status 504 once the time limit has passed |
//! | `GET /running` | how many computations are under way |

pub mod client;
pub mod primes;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

#[derive(Clone)]
struct App {
    time_limit: Duration,
    running: Arc<AtomicUsize>,
}

/// The service's routes, which compute on the default pool.
pub fn router(time_limit: Duration) -> Router {
    Router::new()
        .route("/primes/{below}", get(count_primes))
        .route("/running", get(async |State(app): State<App>| format!("{}\n", app.running.load(Relaxed))))
        .with_state(App { time_limit, running: Arc::default() })
}

/// The time limit drops the count, and so does axum if the client hangs up. Either way it stops at once.
async fn count_primes(State(app): State<App>, Path(below): Path<u32>) -> (StatusCode, String) {
    let _running = Running::begin(&app.running);
    match tokio::time::timeout(app.time_limit, primes::count(below)).await {
        Ok(count) => (StatusCode::OK, format!("{count}\n")),
        Err(_) => {
            (StatusCode::GATEWAY_TIMEOUT, format!("stopped at the time limit of {:?}\n", app.time_limit))
        }
    }
}

/// Counts a computation for as long as it exists.
struct Running<'a>(&'a AtomicUsize);

impl Running<'_> {
    fn begin(count: &AtomicUsize) -> Running<'_> {
        count.fetch_add(1, Relaxed);
        Running(count)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
