//! The command line, the error messages and the exit status of every example.

#![allow(dead_code, reason = "each example uses a part of this module")]

use serrano::{Builder, Policy, Runtime};
use std::error::Error;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Instant;

/// The help for the options that [`Args::runtime`] reads.
pub const POOL_OPTIONS: &str = "\
  --workers N      worker threads (default: SERRANO_WORKERS, or one per core)
  --policy NAME    adaptive, help-first, work-first or work-sharing
                   (default: SERRANO_POLICY, or adaptive)";

pub enum Failure {
    /// The command line is wrong: exit status 2.
    Usage(String),
    /// The run failed: exit status 1.
    Run(Box<dyn Error>),
}

impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Run(Box::new(error))
    }
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Runs `program` on the command line and standard output, or prints `help`, whose parts are joined.
pub fn main(help: &[&str], program: impl FnOnce(Args, &mut dyn Write) -> Result) -> ExitCode {
    let mut args = Args::from_env();
    let mut out = BufWriter::new(QuietPipe(io::stdout()));
    let outcome = if args.options.contains(["-h", "--help"]) {
        writeln!(out, "{}", help.join("\n  ")).map_err(Failure::from)
    } else {
        program(args, &mut out)
    };
    match outcome.and(out.flush().map_err(Failure::from)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Usage(mistake)) => {
            complain(format_args!("{mistake}; see --help"));
            ExitCode::from(2)
        }
        Err(Failure::Run(error)) => {
            complain(error);
            ExitCode::FAILURE
        }
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if nobody reads that any more.
pub fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Writes an error to standard error, after the program's name.
pub fn complain(error: impl Display) {
    note(format_args!("{}: {error}", env!("CARGO_CRATE_NAME")));
}

/// Does `work`, then tells standard error how long it took and what the pool did.
pub fn timed<T>(runtime: &Runtime, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let output = work();
    note(format_args!("time: {:.3} s", start.elapsed().as_secs_f64()));
    note(format_args!("workers: {} ({})", runtime.workers(), runtime.policy()));
    let stats = runtime.stats();
    note(format_args!("tasks: {} ({} stolen)", stats.tasks, stats.steals));
    output
}

/// Discards what is written once the reader has left, as `head` does when it has enough.
struct QuietPipe<W>(W);

impl<W: Write> Write for QuietPipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).or_else(|error| unless_closed(error).map(|()| bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().or_else(unless_closed)
    }
}

fn unless_closed(error: io::Error) -> io::Result<()> {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        kind => Err(io::Error::new(kind, format!("cannot write the output: {error}"))),
    }
}

/// The command line. Take the options first, and then call `operand`, `parsed_operand` or `end`.
pub struct Args {
    options: pico_args::Arguments,
    /// What follows `--`, and so is no option.
    verbatim: Vec<OsString>,
}

impl Args {
    fn from_env() -> Self {
        let mut all = std::env::args_os().skip(1);
        let options = all.by_ref().take_while(|argument| argument != "--").collect();
        Self { options: pico_args::Arguments::from_vec(options), verbatim: all.collect() }
    }

    /// The value of `--name VALUE` or `--name=VALUE`.
    pub fn option<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Option<T>> {
        let text: Option<String> =
            self.options.opt_value_from_str(name).map_err(|error| Failure::Usage(error.to_string()))?;
        text.map(|text| parse(name, &text)).transpose()
    }

    /// Whether `--name` is there.
    pub fn flag(&mut self, name: &'static str) -> bool {
        self.options.contains(name)
    }

    /// Starts the pool that `--workers` and `--policy` describe.
    pub fn runtime(&mut self) -> Result<Runtime> {
        self.runtime_from(Runtime::builder())
    }

    /// Like [`Self::runtime`], with `builder` for the defaults.
    pub fn runtime_from(&mut self, builder: Builder) -> Result<Runtime> {
        Ok(self.configure(builder)?.build()?)
    }

    /// Gives `builder` what `--workers` and `--policy` say.
    pub fn configure(&mut self, mut builder: Builder) -> Result<Builder> {
        if let Some(workers) = self.option::<std::num::NonZeroUsize>("--workers")? {
            builder = builder.workers(workers.get());
        }
        if let Some(policy) = self.option::<Policy>("--policy")? {
            builder = builder.policy(policy);
        }
        Ok(builder)
    }

    /// The one argument that is no option, if there is one.
    pub fn operand(self) -> Result<Option<OsString>> {
        let rest = self.options.finish();
        if let Some(option) = rest.iter().find(|argument| argument.as_encoded_bytes().starts_with(b"-")) {
            return Err(Failure::Usage(format!("unknown or repeated option {option:?}")));
        }
        let mut operands = rest.into_iter().chain(self.verbatim);
        let first = operands.next();
        refuse(operands.next()).map(|()| first)
    }

    /// The operand, which the help calls `name`, as a `T`.
    pub fn parsed_operand<T: FromStr<Err: Display>>(self, name: &str) -> Result<Option<T>> {
        self.operand()?.map(|text| parse(name, &text.to_string_lossy())).transpose()
    }

    /// Checks that nothing is left.
    pub fn end(self) -> Result {
        refuse(self.operand()?)
    }
}

fn refuse(extra: Option<OsString>) -> Result {
    extra.map_or(Ok(()), |extra| Err(Failure::Usage(format!("unexpected argument {extra:?}"))))
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| Failure::Usage(format!("{name} cannot be {text:?}: {error}")))
}

/// Collects `count` items, or fails with a message where a plain `collect` would abort.
pub fn try_collect<T>(count: usize, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = Vec::new();
    collected.try_reserve_exact(count)?;
    collected.extend(items.take(count));
    Ok(collected)
}
