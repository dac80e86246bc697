//! Finds primes with a chain of actors that grows as it goes.

mod common;

use common::{Args, Failure};
use serrano::{Actor, Address, Control, Inbox, Reply};
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;

const HELP: &str = "\
Usage: sieve [LIMIT] [--batch N] [--workers N] [--policy NAME]

Finds the primes below LIMIT (default: 100000) with a chain of actors, and checks them against a serial sieve.

  --batch N        how many primes each actor keeps (default: 100)";

/// Keeps an actor from running far ahead of the next.
const MAILBOX: usize = 256;

enum Message {
    Candidate(u32),
    /// Collects the primes of each actor on its way down the chain. The last one answers.
    Report(Vec<u32>, Reply<Vec<u32>>),
}

/// Keeps the first `batch` primes that reach it, and passes on what none of them divides.
struct Filter {
    primes: Vec<u32>,
    batch: usize,
    next: Option<Address<Message>>,
}

/// The actor exits once this address is gone, and so in turn does the rest of the chain.
fn start_filter(batch: usize) -> Address<Message> {
    serrano::start_with(Inbox::bounded(MAILBOX), Filter { primes: Vec::new(), batch, next: None })
}

impl Actor for Filter {
    type Message = Message;

    async fn handle(&mut self, message: Message, _: &mut Control<Message>) {
        match message {
            Message::Candidate(n) if self.primes.iter().any(|&prime| n.is_multiple_of(prime)) => {}
            Message::Candidate(n) if self.primes.len() < self.batch => self.primes.push(n),
            Message::Candidate(_) => {
                self.next.get_or_insert_with(|| start_filter(self.batch)).send(message).await
            }
            Message::Report(mut primes, reply) => {
                primes.extend(&self.primes);
                match &self.next {
                    Some(next) => next.send(Message::Report(primes, reply)).await,
                    None => reply.send(primes),
                }
            }
        }
    }
}

async fn by_actors(limit: u32, batch: usize) -> Result<Vec<u32>, serrano::Error> {
    let first = start_filter(batch);
    for n in 2..limit {
        first.send(Message::Candidate(n)).await;
    }
    first.ask(|reply| Message::Report(Vec::new(), reply)).await
}

fn serially(limit: u32) -> common::Result<Vec<u32>> {
    let mut is_crossed_out = common::try_collect(limit as usize, std::iter::repeat(false))?;
    let mut primes = Vec::new();
    for n in 2..limit {
        if !is_crossed_out[n as usize] {
            primes.push(n);
            is_crossed_out.iter_mut().step_by(n as usize).for_each(|multiple| *multiple = true);
        }
    }
    Ok(primes)
}

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], sieve)
}

fn sieve(mut args: Args, out: &mut dyn Write) -> common::Result {
    let batch = args.option("--batch")?.map_or(100, NonZeroUsize::get);
    let runtime = args.runtime()?;
    let limit = args.parsed_operand("LIMIT")?.unwrap_or(100_000);

    let primes = common::timed(&runtime, || runtime.run(|_| by_actors(limit, batch)))?;
    if primes != serially(limit)? {
        return Err(Failure::Run("the primes differ from those of the serial sieve".into()));
    }
    writeln!(out, "primes: {}", primes.len())?;
    Ok(primes.last().map_or(Ok(()), |largest| writeln!(out, "largest: {largest}"))?)
}
