//! Showing what the ranks report. Stops are held back until a wait ends, so that equal ones are
//! shown once.

use super::wording::{labelled, ranks_that, stop_text};
use crate::RankSet;
use crate::merged::Merged;
use crate::net::hub::SILENCE;
use crate::protocol::{Cause, News, Text};
use wb_commands::Debugger;
use wb_commands::console::Stream;
use wb_commands::style::plain;

#[derive(Default)]
pub struct Teller {
    /// The rank whose answers need no label.
    pub focus: Option<u32>,
    /// There is only one program, so its output needs none either.
    pub is_lone: bool,
    /// Whether a stop has been shown, for `hook-stop`.
    pub has_shown_stop: bool,
    /// Whether a command has failed after it resumed a rank.
    pub has_failure: bool,
    fresh: Merged<News>,
    /// Stops, and whatever their ranks have said since.
    held: Merged<News>,
}

fn write(debugger: &Debugger, is_error: bool, text: &str) {
    debugger.output.write(if is_error { Stream::Error } else { Stream::Output }, text);
}

impl Teller {
    pub fn take(&mut self, debugger: &mut Debugger, ranks: &RankSet, news: News) {
        match news {
            _ if ranks.is_empty() => {}
            News::Output(Text { is_error, text }) => {
                self.show_fresh(debugger);
                let text = plain(&text);
                if self.is_lone {
                    write(debugger, is_error, &text);
                } else {
                    let label = ranks.to_string();
                    let lines =
                        text.split_terminator('\n').flat_map(|line| [&label, " ", line, "\n"]);
                    write(debugger, is_error, &lines.collect::<String>());
                }
            }
            News::Stop(_) => {
                // Its breakpoint's commands have let it go on.
                if self.held.has(ranks) {
                    self.show_held(debugger);
                }
                self.held.add(ranks, news);
            }
            News::Text(ref printed) if printed.is_empty() => {}
            News::Text(_) | News::Failed(_) | News::Lost if self.held.has(ranks) => {
                self.held.add(ranks, news)
            }
            News::Text(_) | News::Failed(_) | News::Lost | News::Silent | News::HeardAgain => {
                self.fresh.add(ranks, news)
            }
            News::State(crate::protocol::State::Stopped(_)) => self.has_shown_stop = true,
            _ => {}
        }
    }

    pub fn holds(&self, ranks: &RankSet) -> bool {
        self.held.has(ranks)
    }

    pub fn show_fresh(&mut self, debugger: &mut Debugger) {
        for (ranks, news) in self.fresh.take() {
            self.show(debugger, &ranks, news);
        }
    }

    pub fn show_held(&mut self, debugger: &mut Debugger) {
        self.show_fresh(debugger);
        for (ranks, news) in self.held.take() {
            self.show(debugger, &ranks, news);
        }
    }

    pub fn label(&self, ranks: &RankSet, text: &str) -> String {
        let is_focus = self.focus.is_some_and(|rank| *ranks == RankSet::one(rank));
        if is_focus || self.is_lone { text.to_owned() } else { labelled(ranks, text) }
    }

    fn show(&mut self, debugger: &mut Debugger, ranks: &RankSet, news: News) {
        match news {
            News::Stop(stop) => {
                say!(debugger, "{}", stop_text(ranks, &stop));
                if let (Some(position), false) =
                    (&stop.whereabouts.place.position, matches!(stop.cause, Cause::Ended(_)))
                {
                    say!(debugger, "{}", debugger.source_line(position));
                    debugger.session.sources_mut().look_at(position.clone());
                }
                if matches!(stop.cause, Cause::Abort { .. }) {
                    say!(debugger, "\"continue\" lets the launcher end the job.");
                }
            }
            News::Text(printed) => {
                for Text { is_error, text } in printed {
                    write(debugger, is_error, &self.label(ranks, &text));
                }
            }
            News::Failed(error) => {
                self.has_failure = true;
                write(debugger, true, &self.label(ranks, &(error + "\n")));
            }
            News::Lost if self.is_lone => complain!(debugger, "The connection has closed."),
            News::Lost => {
                let whose = if ranks.len() == 1 { "its" } else { "their" };
                complain!(
                    debugger,
                    "{} lost: {whose} link has closed.",
                    ranks_that(ranks, "is", "are")
                )
            }
            News::Silent => {
                let who = ranks_that(ranks, "has", "have");
                complain!(debugger, "{who} been silent for {} s.", SILENCE.as_secs())
            }
            News::HeardAgain => say!(debugger, "{} heard again.", ranks_that(ranks, "is", "are")),
            _ => {}
        }
    }
}
