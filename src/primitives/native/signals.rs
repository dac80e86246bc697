//! Acting on a signal, on an ordinary thread, without taking it from a program that has its own use for it.
//!
//! The handler only writes a byte to a pipe. Libraries that do this cannot say whether anybody else handles the signal,
//! which decides whether the process must still end.
#![allow(dead_code, reason = "which signals are used depends on the target")]

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Interrupt,
    Terminate,
    User1,
}

/// From now on `signal` makes a thread call `action`. After `Interrupt` or `Terminate` the process then ends as it would
/// have, unless the program has set a handler since. If the action is stuck, a later signal ends it at once.
///
/// It does nothing if the program already handles or ignores the signal, if this process has called it for that signal
/// before, or on a system without signals.
#[cfg(not(all(unix, not(target_os = "emscripten"), not(miri))))]
pub(crate) fn on_signal(_signal: Signal, _action: fn()) -> std::io::Result<()> {
    Ok(())
}

#[cfg(all(unix, not(target_os = "emscripten"), not(miri)))]
pub(crate) use unix::on_signal;

#[cfg(all(unix, not(target_os = "emscripten"), not(miri)))]
#[allow(unsafe_code)]
mod unix {
    use super::Signal;
    use std::ffi::c_int;
    use std::io::{self, Read};
    use std::os::fd::IntoRawFd;
    use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};
    use std::thread::JoinHandle;
    use std::time::{Duration, Instant};

    /// Programs such as `timeout` send one signal to the process and another to its group.
    const SAME_REQUEST: Duration = Duration::from_secs(1);

    struct Line {
        number: c_int,
        /// The process whose thread reads the pipe. A child of `fork()` has the handler and the pipe, but no thread.
        process: AtomicU32,
        /// It is never closed.
        pipe: AtomicI32,
        /// Keeps the pipe from filling, so that the handler's write cannot block, or fail and change `errno`.
        is_pending: AtomicBool,
    }

    const fn line(number: c_int) -> Line {
        Line {
            number,
            process: AtomicU32::new(0),
            pipe: AtomicI32::new(-1),
            is_pending: AtomicBool::new(false),
        }
    }

    /// In the order of `Signal`.
    static LINES: [Line; 3] = [line(libc::SIGINT), line(libc::SIGTERM), line(libc::SIGUSR1)];

    pub(crate) fn on_signal(signal: Signal, action: fn()) -> io::Result<()> {
        let (line, process) = (&LINES[signal as usize], std::process::id());
        if line.process.load(SeqCst) == process || ![libc::SIG_DFL, ours()].contains(&line.handler()) {
            return Ok(());
        }
        let (mut reader, writer) = io::pipe()?;
        let thread = || std::thread::Builder::new().name("serrano-signal".into());
        let act_and_end = move || {
            _ = std::panic::catch_unwind(action);
            line.take_default_action();
        };
        let serve = move || {
            let mut acting: Option<(JoinHandle<()>, Instant)> = None;
            while reader.read_exact(&mut [0]).is_ok() {
                line.is_pending.store(false, SeqCst);
                match acting.as_ref().filter(|(actor, _)| !actor.is_finished()) {
                    _ if signal == Signal::User1 => _ = std::panic::catch_unwind(action),
                    Some((_, since)) if since.elapsed() < SAME_REQUEST => {}
                    Some(_) => line.take_default_action(),
                    None => match thread().spawn(act_and_end) {
                        Ok(actor) => acting = Some((actor, Instant::now())),
                        Err(_) => act_and_end(),
                    },
                }
            }
        };
        crate::primitives::affinity::unpinned(|| thread().spawn(serve))?;
        // If two callers race, both threads stay, and one of them is never woken.
        line.pipe.store(writer.into_raw_fd(), SeqCst);
        line.is_pending.store(false, SeqCst);
        line.process.store(process, SeqCst);
        let replaced = line.replace(Some(&handled_by(ours())));
        // Another thread of the program has just set a handler.
        if ![libc::SIG_DFL, ours()].contains(&replaced.sa_sigaction) {
            line.replace(Some(&replaced));
        }
        Ok(())
    }

    fn ours() -> libc::sighandler_t {
        // One address for every comparison: a function may otherwise be given several.
        static HANDLER: extern "C" fn(c_int) = handle;
        *std::hint::black_box(&HANDLER) as libc::sighandler_t
    }

    /// Everything that it calls is async-signal-safe.
    extern "C" fn handle(number: c_int) {
        let Some(line) = LINES.iter().find(|line| line.number == number) else { return };
        if line.process.load(SeqCst) != std::process::id() {
            line.take_default_action();
        } else if !line.is_pending.swap(true, SeqCst) {
            // SAFETY: the pipe is open for ever, and the buffer has the one byte that is written.
            unsafe { libc::write(line.pipe.load(SeqCst), [0_u8].as_ptr().cast(), 1) };
        }
    }

    /// `handler` is the default or `handle`, which takes the one argument that these flags give it.
    fn handled_by(handler: libc::sighandler_t) -> libc::sigaction {
        // SAFETY: all zeros is a valid `sigaction`.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART as _);
        action
    }

    impl Line {
        fn handler(&self) -> libc::sighandler_t {
            self.replace(None).sa_sigaction
        }

        /// Gives the signal's action, after putting `new` in its place. That comes from here or from `handled_by`.
        fn replace(&self, new: Option<&libc::sigaction>) -> libc::sigaction {
            let mut old = handled_by(libc::SIG_DFL);
            // SAFETY: both pointers are good or null, and the new handler fits its flags. The call fails only for a
            // signal that does not exist.
            unsafe {
                libc::sigaction(self.number, new.map_or(std::ptr::null(), std::ptr::from_ref), &mut old)
            };
            old
        }

        /// Ends the process by this signal, unless ours was only called by a handler that has replaced it.
        fn take_default_action(&self) {
            if self.handler() == ours() {
                self.replace(Some(&handled_by(libc::SIG_DFL)));
                // SAFETY: these take no pointers. The signal goes to the process, since this thread may block it.
                unsafe { libc::kill(libc::getpid(), self.number) };
            }
        }
    }
}
