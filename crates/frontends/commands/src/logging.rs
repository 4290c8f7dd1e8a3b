//! `set debug`: a log of the debugger's own work, to send with a report of a fault.

use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Each topic, and the starts of the names of the modules that write to it.
const TOPICS: [(&str, &[&str]); 3] =
    [("gpu", &["wb_gpu"]), ("host", &["wb_host", "wb_sys"]), ("infrun", &["wb_engine"])];

static ENABLED: Mutex<[bool; TOPICS.len()]> = Mutex::new([false; TOPICS.len()]);

fn enabled() -> MutexGuard<'static, [bool; TOPICS.len()]> {
    ENABLED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "set debug",
            set,
            "Log the debugger's own work to standard error.\nUsage: set debug gpu | host | infrun \
             | all [on | off]\ngpu is the calls of a card's debugger library, host is ptrace, and \
             infrun is each stop and resume.",
        )
        .complete(Complete::Words(&["all", "gpu", "host", "infrun"]));
    table.add("show debug", show, "Show which of the debugger's own work is logged.");
}

fn is_logged(module: &str) -> bool {
    let mut topics = TOPICS.iter().zip(*enabled());
    topics.any(|((_, modules), is_on)| is_on && modules.iter().any(|it| module.starts_with(it)))
}

fn set(debugger: &mut Debugger, text: &str) -> Result {
    let (topic, value) = crate::arguments::next_word(text);
    // GDB's logs take levels.
    let on = value
        .parse::<u32>()
        .map_or_else(|_| crate::settings::parse_flag(value), |level| Ok(level > 0))?;
    let is_meant = |name: &str| topic == name || topic == "all";
    if on && !TOPICS.iter().any(|(name, _)| is_meant(name)) {
        warning!(
            debugger,
            "Setting debug {topic} has no effect: the logs are gpu, host and infrun."
        );
        return Ok(());
    }
    for ((name, _), is_on) in TOPICS.iter().zip(enabled().iter_mut()) {
        if is_meant(name) {
            *is_on = on;
        }
    }
    if on {
        let log = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_writer(std::io::stderr)
            .finish();
        // It fails only if it has been done already.
        _ = log.with(dynamic_filter_fn(|event, _| is_logged(event.target()))).try_init();
    }
    Ok(())
}

fn show(debugger: &mut Debugger, _: &str) -> Result {
    let enabled = *enabled();
    for ((name, _), is_on) in TOPICS.iter().zip(enabled) {
        say!(debugger, "The {name} log is {}.", crate::settings::on_off(is_on));
    }
    Ok(())
}
