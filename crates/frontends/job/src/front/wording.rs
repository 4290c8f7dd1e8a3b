//! The words for ranks, places and stops.

use crate::RankSet;
use crate::protocol::{
    AbortReason, Cause, Ending, Place, Refusal, State, Stop, VERSION, Whereabouts,
};
use wb_commands::style::{Style, plain};
use wb_engine::signals;
use wb_target::Signal;

/// `rank 3`, or `ranks [0-2]`.
pub fn ranks_text(ranks: &RankSet) -> String {
    match ranks.first() {
        Some(only) if ranks.len() == 1 => format!("rank {only}"),
        _ => format!("ranks {ranks}"),
    }
}

pub fn subject(ranks: &RankSet) -> String {
    ranks_text(ranks).replacen('r', "R", 1)
}

/// The start of a sentence, as `Rank 3 is` or `Ranks [0-2] are`.
pub fn ranks_that(ranks: &RankSet, singular: &str, plural: &str) -> String {
    format!("{} {}", subject(ranks), if ranks.len() == 1 { singular } else { plural })
}

/// One line follows its ranks, and several stand under them.
pub fn labelled(ranks: &RankSet, text: &str) -> String {
    match text.trim_matches('\n') {
        text if plain(text).is_empty() => String::new(),
        text if text.contains('\n') => format!("{}:\n{text}\n", subject(ranks)),
        line => format!("{ranks} {line}\n"),
    }
}

fn place_with(place: &Place, arguments: &str) -> String {
    let function = Style::Function.of(place.function.as_deref().unwrap_or("??"));
    match (&place.position, &place.library) {
        (Some(at), _) => {
            format!("{function}{arguments} at {}:{}", Style::File.of(at.file.name()), at.line)
        }
        (None, Some(library)) => format!("{function}{arguments} from {}", Style::File.of(library)),
        (None, None) => format!("{function}{arguments}"),
    }
}

pub fn place_text(place: &Place) -> String {
    place_with(place, "")
}

fn whereabouts_with(Whereabouts { inside, place }: &Whereabouts, arguments: &str) -> String {
    let place = place_with(place, arguments);
    match inside {
        Some(function) => format!("{}, called from {place}", Style::Function.of(function)),
        None => place,
    }
}

pub fn whereabouts_text(whereabouts: &Whereabouts) -> String {
    whereabouts_with(whereabouts, "")
}

fn signal_text(signal: Signal) -> String {
    format!("signal {}, {}", signals::name(signal), signals::description(signal))
}

fn ending_text(ending: Ending) -> String {
    match ending {
        Ending::Code(0) => "exited normally".into(),
        Ending::Code(code) => format!("exited with code {code}"),
        Ending::Signal(signal) => format!("terminated with {}", signal_text(signal)),
        Ending::Aborted { by, reason: AbortReason::Call } => {
            format!("ended by the launcher, after rank {by}'s MPI_Abort")
        }
        Ending::Aborted { by, reason: AbortReason::FatalError } => {
            format!("ended by the launcher, after rank {by}'s fatal error")
        }
    }
}

fn stop_phrase(stop: &Stop, arguments: &str) -> String {
    let place = whereabouts_with(&stop.whereabouts, arguments);
    match &stop.cause {
        Cause::Breakpoint { number, temporary: false } => {
            format!("hit Breakpoint {number}, {place}")
        }
        Cause::Breakpoint { number, .. } => format!("hit Temporary breakpoint {number}, {place}"),
        Cause::Catchpoint { number, caught: None } => format!("hit Catchpoint {number}, {place}"),
        Cause::Catchpoint { number, caught: Some(caught) } => {
            format!("hit Catchpoint {number} ({}), {place}", Style::Plain.of(caught))
        }
        Cause::Watchpoint { number, expression } => {
            format!("hit Watchpoint {number} ({}), {place}", Style::Plain.of(expression))
        }
        Cause::Signal(signal) => format!("received {}, in {place}", signal_text(*signal)),
        Cause::Abort { reason: AbortReason::FatalError, .. } => {
            format!("met a fatal error in {place}")
        }
        Cause::Abort { reason: AbortReason::Call, code } => {
            let code = code.map(|code| format!(" with error code {code}")).unwrap_or_default();
            format!("called MPI_Abort{code}, in {}", place_with(&stop.whereabouts.place, arguments))
        }
        Cause::Plain => format!("stopped in {place}"),
        Cause::Ended(ending) => format!("{}.", ending_text(*ending)),
    }
}

pub fn stop_text(ranks: &RankSet, stop: &Stop) -> String {
    if let Cause::Ended(Ending::Aborted { by, reason }) = stop.cause {
        let deed = match reason {
            AbortReason::Call => {
                format!("called MPI_Abort in {}", place_text(&stop.whereabouts.place))
            }
            AbortReason::FatalError => {
                format!("met a fatal error in {}", whereabouts_with(&stop.whereabouts, ""))
            }
        };
        return format!(
            "{} ended by the launcher, after rank {by} {deed}.",
            ranks_that(ranks, "was", "were"),
        );
    }
    format!("{} {}", subject(ranks), stop_phrase(stop, " (...)"))
}

pub fn state_text(state: &State) -> String {
    match state {
        State::NoProcess => "no process".into(),
        State::Running => "running".into(),
        State::Stopped(stop) => stop_phrase(stop, ""),
        State::Ended(ending) => ending_text(*ending),
        State::Lost => "lost".into(),
    }
}

pub fn refusal_text(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Version(peer) => format!(
            "The agent on {} is refused: it is {}, and this is {VERSION}.",
            Style::Plain.of(&peer.host),
            Style::Plain.of(&peer.version)
        ),
        Refusal::SecondAgent(ranks) => format!(
            "Several processes claim to be {}. The launcher must set RANK and WORLD_SIZE, or the \
             variables of Open MPI, hydra or Slurm.",
            ranks_text(ranks)
        ),
    }
}
