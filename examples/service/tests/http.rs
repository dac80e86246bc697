//! Drives the example's own process over HTTP, on loopback.

// Miri starts no process.
#![cfg(not(miri))]

#[path = "../../../tests/common/mod.rs"]
mod common;

use common::{eventually, example, run_example, watched};
use serrano_service::client::Client;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Stdio};

/// Hours of work.
const ENDLESS: &str = "/primes/4000000000";

const AN_HOUR: &str = "3600000";

struct Server {
    process: Child,
    address: SocketAddr,
}

impl Server {
    fn test(time_limit: &str, test: impl FnOnce(&Server)) {
        let mut command = example("service");
        command.args(["--port", "0", "--workers", "2", "--time-limit", time_limit]).stdout(Stdio::piped());
        watched("service", || {
            let mut process = command.spawn().unwrap();
            let banner = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            let address = banner.strip_prefix("listening on http://").unwrap().parse().unwrap();
            test(&Server { process, address });
        });
    }

    fn client(&self) -> Client {
        assert!(self.address.ip().is_loopback());
        Client::connect(self.address).unwrap()
    }

    fn await_running(&self, count: usize) {
        let mut client = self.client();
        eventually(|| client.get("/running").unwrap() == (200, count.to_string()));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn it_counts_primes() {
    Server::test(AN_HOUR, |server| {
        let mut client = server.client();
        for (below, primes) in [(0, 0), (2, 0), (3, 1), (10, 4), (1000, 168), (100_000, 9592)] {
            assert_eq!(client.get(&format!("/primes/{below}")).unwrap(), (200, primes.to_string()));
        }
    });
}

#[test]
fn a_bad_request_is_refused_and_the_next_is_served() {
    Server::test(AN_HOUR, |server| {
        let mut client = server.client();
        for (path, status) in
            [("/primes/many", 400), ("/primes/-1", 400), ("/primes/4294967296", 400), ("/", 404)]
        {
            assert_eq!(client.get(path).unwrap().0, status, "{path}");
        }
        assert_eq!(client.get("/primes/10").unwrap(), (200, "4".into()));
    });
}

#[test]
fn the_time_limit_stops_a_computation() {
    Server::test("50", |server| {
        let mut client = server.client();
        assert_eq!(client.get(ENDLESS).unwrap(), (504, "stopped at the time limit of 50ms".into()));
        server.await_running(0);
    });
}

#[test]
fn a_client_that_hangs_up_stops_its_own_computation_and_no_other() {
    Server::test(AN_HOUR, |server| {
        let mut clients = [server.client(), server.client()];
        clients.iter_mut().for_each(|client| client.send(ENDLESS).unwrap());
        server.await_running(2);
        for (client, left) in clients.into_iter().zip([1, 0]) {
            drop(client);
            server.await_running(left);
        }
    });
}

#[test]
fn a_light_request_is_served_while_endless_ones_fill_the_pool() {
    Server::test(AN_HOUR, |server| {
        let mut heavy = [server.client(), server.client(), server.client()];
        heavy.iter_mut().for_each(|client| client.send(ENDLESS).unwrap());
        server.await_running(3);
        assert_eq!(server.client().get("/primes/10000").unwrap(), (200, "1229".into()));
        server.await_running(3);
    });
}

#[test]
fn a_port_in_use_and_a_bad_option_are_explained() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    run_example(&format!("service --port {port}")).assert_fails(1, &format!("cannot listen on port {port}"));
    run_example("service --port 0 --time-limit 0").assert_fails(2, "--time-limit");
}
