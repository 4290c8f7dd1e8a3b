//! The program's signals.

use super::split_background;
use crate::table::Table;
use crate::{Debugger, Result};
use wb_engine::{SchedulerLocking, signals};
use wb_target::Signal;

pub fn register(table: &mut Table) {
    table.add(
        "handle",
        handle,
        "Say what happens when the program gets a signal.\nUsage: handle SIGNAL... [stop | \
         nostop] [print | noprint] [pass | nopass]\n\"all\" means every signal but SIGINT and \
         SIGTRAP. ignore and noignore are nopass and pass.",
    );
    table
        .add(
            "info signals",
            info,
            "Show what happens for each signal.\nUsage: info signals [SIGNAL]",
        )
        .alias(&["info handle"]);
    table
        .add(
            "signal",
            send,
            "Go on with this signal, or with 0 none, in place of the one that stopped the \
             thread.\nUsage: signal SIGNAL",
        )
        .once();
    table.add(
        "queue-signal",
        queue,
        "Have the thread get a signal when it next goes on.\nUsage: queue-signal SIGNAL",
    );
}

const NUMBERS_ONLY: &str = "Only signals 1-15 are valid as numeric signals.\nUse \"info signals\" \
                            for a list of symbolic signals.";

fn numbered(number: i64) -> Result<Signal> {
    if (1..=15).contains(&number) { Ok(number as Signal) } else { bail!("{NUMBERS_ONLY}") }
}

impl Debugger {
    /// `None` for 0.
    pub fn parse_signal(&mut self, text: &str) -> Result<Option<Signal>> {
        if text.is_empty() {
            bail!("Argument required (signal number).");
        }
        match signals::from_name(text) {
            Some(signal) => Ok(Some(signal)),
            None => Some(self.session.evaluate_integer(text)?)
                .filter(|&number| number != 0)
                .map(numbered)
                .transpose(),
        }
    }

    fn show_handling(&self, shown: impl IntoIterator<Item = Signal>) {
        say!(self, "Signal        Stop\tPrint\tPass to program\tDescription");
        for signal in shown {
            let handling = self.session.engine().signals[signal];
            let [stop, print, pass] = [handling.stop, handling.print, handling.pass]
                .map(|on| if on { "Yes" } else { "No" });
            say!(
                self,
                "{:13} {stop}\t{print}\t{pass}\t\t{}",
                signals::name(signal),
                signals::description(signal)
            );
        }
    }
}

fn handle(debugger: &mut Debugger, arguments: &str) -> Result {
    if arguments.is_empty() {
        bail!("Argument required (signal to handle).");
    }
    let mut chosen = std::collections::BTreeSet::new();
    let mut actions = Vec::new();
    const WORDS: [(&str, usize); 9] = [
        ("all", 1),
        ("stop", 1),
        ("ignore", 1),
        ("print", 2),
        ("pass", 2),
        ("nostop", 3),
        ("noignore", 3),
        ("noprint", 4),
        ("nopass", 4),
    ];
    for word in arguments.split_whitespace() {
        match WORDS
            .iter()
            .find(|(name, shortest)| word.len() >= *shortest && name.starts_with(word))
        {
            Some(("all", _)) => {
                chosen.extend((1..=signals::LAST).filter(|&signal| !signals::is_ours(signal)))
            }
            Some((action, _)) => actions.push(*action),
            None if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let (first, last) = word.split_once('-').unwrap_or((word, word));
                let first = numbered(first.parse()?)?;
                let last = numbered(last.parse()?)?;
                chosen.extend(first.min(last)..=first.max(last));
            }
            None => {
                _ =
                    chosen.insert(signals::from_name(word).ok_or_else(|| {
                        error!("Unrecognized or ambiguous flag word: \"{word}\".")
                    })?)
            }
        }
    }
    for signal in chosen.clone().into_iter().filter(|&signal| signals::is_ours(signal)) {
        let question = format!(
            "{} is used by the debugger.\nAre you sure you want to change it? ",
            signals::name(signal)
        );
        if !debugger.confirm(&question)? {
            say!(debugger, "Not confirmed, unchanged.");
            chosen.remove(&signal);
        }
    }
    for (&signal, &action) in
        chosen.iter().flat_map(|signal| actions.iter().map(move |action| (signal, action)))
    {
        let handling = &mut debugger.session.signals_mut()[signal];
        match action {
            "stop" => {
                handling.stop = true;
                handling.print = true;
            }
            "nostop" => handling.stop = false,
            "print" => handling.print = true,
            "noprint" => {
                handling.stop = false;
                handling.print = false;
            }
            _ => handling.pass = matches!(action, "pass" | "noignore"),
        }
    }
    debugger.session.settings_changed();
    if debugger.is_typed() && !chosen.is_empty() {
        debugger.show_handling(chosen);
    }
    Ok(())
}

fn info(debugger: &mut Debugger, name: &str) -> Result {
    if name.is_empty() {
        debugger.show_handling(1..=signals::LAST);
        say!(debugger, "\nUse the \"handle\" command to change these tables.");
    } else {
        let signal = debugger.parse_signal(name)?.ok_or_else(|| error!("{NUMBERS_ONLY}"))?;
        debugger.show_handling([signal]);
    }
    Ok(())
}

fn send(debugger: &mut Debugger, arguments: &str) -> Result {
    let (name, wait) = split_background(arguments);
    let thread = debugger.session.engine().stopped_thread(debugger.session.selection())?;
    let signal = debugger.parse_signal(name)?;
    let resumes_others = !debugger.session.engine().is_non_stop()
        && debugger.session.engine().settings.scheduler_locking != SchedulerLocking::On;
    let others = debugger
        .session
        .engine()
        .threads_of(thread.inferior)
        .filter(|other| resumes_others && other.key != thread);
    let notes: String = others
        .filter_map(|other| {
            Some((debugger.session.engine().thread_id_text(other.key), other.pending_signal()?))
        })
        .map(|(id, it)| {
            format!(
                "  Thread {id} previously stopped with signal {}, {}.\n",
                signals::name(it),
                signals::description(it)
            )
        })
        .collect();
    if !notes.is_empty() {
        let id = debugger.session.engine().thread_id_text(thread);
        let question = format!(
            "Note:\n{notes}Continuing thread {id} (the current thread) with specified signal \
             will\nstill deliver the signals noted above to their respective threads.\nContinue \
             anyway? "
        );
        if !debugger.confirm(&question)? {
            bail!("Not confirmed.");
        }
    }
    debugger.session.queue_signal(thread, signal)?;
    match signal {
        _ if !debugger.is_typed() => {}
        Some(signal) => say!(debugger, "Continuing with signal {}.", signals::name(signal)),
        None => say!(debugger, "Continuing with no signal."),
    }
    debugger.move_on(wb_session::Movement::Continue, wait)
}

fn queue(debugger: &mut Debugger, name: &str) -> Result {
    let thread = debugger.session.engine().stopped_thread(debugger.session.selection())?;
    let signal = debugger.parse_signal(name)?;
    if signal.is_some_and(|signal| !debugger.session.engine().signals[signal].pass) {
        bail!("Signal handling set to not pass this signal to the program.");
    }
    Ok(debugger.session.queue_signal(thread, signal)?)
}
