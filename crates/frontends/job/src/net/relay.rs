//! A node's relay: it passes orders down to the agents, and merges their reports on the way up.

use super::hub::{Event, Hub};
use super::link::Link;
use crate::RankSet;
use crate::merged::Merged;
use crate::protocol::{News, Order, Report};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How long a report waits for equal ones, and how long while some ranks have yet to answer.
const SHORT_WAIT: Duration = Duration::from_millis(20);
const LONG_WAIT: Duration = Duration::from_millis(500);
/// A rank that prints without pause must not fill the relay's memory.
const MOST_FROM_ONE_RANK: usize = 64;

/// What comes from above. `None` is the end of the link.
pub type FromAbove = Option<Order>;

#[derive(Default)]
struct Batch {
    reports: Merged<News>,
    begun: Option<Instant>,
    /// For each order, the ranks that have yet to answer.
    unanswered: HashMap<u64, RankSet>,
    is_urgent: bool,
}

impl Batch {
    fn add(&mut self, Report { ranks, news }: Report) {
        match &news {
            News::Answer(id, _) => {
                self.unanswered.entry(*id).and_modify(|left| left.remove(&ranks));
            }
            News::Lost | News::Silent => {
                self.unanswered.values_mut().for_each(|left| left.remove(&ranks))
            }
            News::WantsSource(_) => self.is_urgent = true,
            _ => {}
        }
        let is_complete = self.unanswered.extract_if(|_, left| left.is_empty()).count() > 0;
        self.reports.add(&ranks, news);
        self.begun.get_or_insert_with(Instant::now);
        self.is_urgent |= is_complete || self.reports.depth() >= MOST_FROM_ONE_RANK;
    }

    fn due(&self) -> Option<Instant> {
        let wait = if self.is_urgent {
            Duration::ZERO
        } else if self.unanswered.is_empty() {
            SHORT_WAIT
        } else {
            LONG_WAIT
        };
        self.begun.map(|begun| begun + wait)
    }

    fn take(&mut self) -> impl Iterator<Item = Report> {
        self.begun = None;
        self.is_urgent = false;
        self.reports.take().into_iter().map(|(ranks, news)| Report { ranks, news })
    }
}

/// Returns when the link to above has ended.
pub fn serve(mut hub: Hub<FromAbove>, Link { reader, writer, .. }: Link) {
    writer.start_heartbeat();
    let inbox = hub.inbox();
    std::thread::spawn(move || {
        reader.messages().for_each(|order| inbox.post(Some(order)));
        inbox.post(None);
    });
    let mut batch = Batch::default();
    loop {
        match hub.next(batch.due()) {
            Some(Event::Other(None)) => return,
            Some(Event::Other(Some(order))) => {
                let reached = order.ranks.within(&hub.linked());
                if order.request.is_answered() && !reached.is_empty() {
                    batch.unanswered.insert(order.id, reached);
                }
                hub.send(&order);
            }
            Some(Event::Report(report)) => batch.add(report),
            None => {}
        }
        if batch.due().is_some_and(|due| due <= Instant::now())
            && batch.take().try_for_each(|report| writer.send(&report)).is_err()
        {
            return;
        }
    }
}
