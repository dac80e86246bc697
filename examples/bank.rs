//! Tellers move money between accounts under object isolation, and audit the books meanwhile.

mod common;

use common::{Args, Failure};
use serrano::{Claim, Isolated, isolated};
use std::io::Write;
use std::num::{NonZeroU16, NonZeroUsize};
use std::process::ExitCode;

const HELP: &str = "\
Usage: bank [TRANSFERS] [--accounts N] [--tellers N] [--workers N] [--policy NAME]

Makes TRANSFERS transfers (default: 1000000) between accounts that may be overdrawn. Every audit on the way must
find all the money, and the final balances must match serial code.

  --accounts N     each opens with 1000 (default: 1000)
  --tellers N      one task for each (default: 16)";

const OPENING_BALANCE: i64 = 1000;

/// Each transfer whose number is a multiple of this is followed by an audit.
const AUDIT_INTERVAL: u64 = 10_000;

/// The payer, the payee, who may be the same, and the amount.
fn order(number: u64, accounts: usize) -> (usize, usize, i64) {
    let mut random = fastrand::Rng::with_seed(number);
    (random.usize(..accounts), random.usize(..accounts), random.i64(1..100))
}

/// Two transfers in opposite directions name their accounts in opposite orders, which is safe.
async fn transfer(from: &Isolated<i64>, to: &Isolated<i64>, amount: i64) {
    isolated((from, to), |section| {
        *section.write(from) -= amount;
        *section.write(to) += amount;
    })
    .await;
}

/// Audits only read, so they may overlap each other, but no transfer.
async fn audit(accounts: &[Isolated<i64>]) -> i64 {
    let all: Vec<Claim<'_>> = accounts.iter().map(Isolated::reading).collect();
    isolated(all, |section| accounts.iter().map(|account| *section.read(account)).sum()).await
}

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], bank)
}

fn bank(mut args: Args, out: &mut dyn Write) -> common::Result {
    let count = args.option("--accounts")?.map_or(1000, NonZeroUsize::get);
    let tellers = args.option("--tellers")?.map_or(16, NonZeroU16::get);
    let runtime = args.runtime()?;
    let transfers: u64 = args.parsed_operand("TRANSFERS")?.unwrap_or(1_000_000);

    let accounts = common::try_collect(count, std::iter::repeat_with(|| Isolated::new(OPENING_BALANCE)))?;
    let audits = Isolated::new(Vec::new());
    let serve = async |teller: u16| {
        for number in (teller.into()..transfers).step_by(tellers.into()) {
            let (from, to, amount) = order(number, count);
            transfer(&accounts[from], &accounts[to], amount).await;
            if number.is_multiple_of(AUDIT_INTERVAL) {
                let total = audit(&accounts).await;
                audits.with(|audits| audits.push(total)).await;
            }
        }
    };
    common::timed(&runtime, || {
        runtime.run(async |cx| (0..tellers).for_each(|teller| cx.spawn(serve(teller))))
    });

    let mut expected = vec![OPENING_BALANCE; count];
    for (from, to, amount) in (0..transfers).map(|number| order(number, count)) {
        expected[from] -= amount;
        expected[to] += amount;
    }
    let (total, audits) = (expected.iter().sum::<i64>(), audits.into_inner());
    if let Some(found) = audits.iter().find(|&&found| found != total) {
        return Err(Failure::Run(format!("an audit found {found} instead of {total}").into()));
    }
    if !accounts.into_iter().map(Isolated::into_inner).eq(expected) {
        return Err(Failure::Run("the balances differ from those of serial code".into()));
    }
    Ok(writeln!(out, "total: {total}\naudits: {}", audits.len())?)
}
