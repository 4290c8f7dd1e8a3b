//! An agent's link, in each direction.

use crate::RankSet;
use crate::net::Doorbell;
use crate::net::link::{LONGEST_MESSAGE, Reader, Writer};
use crate::protocol::{Answer, News, Order, Outcome, Report, Request};
use rustix::process::{Signal, getpid, kill_process};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use wb_session::ReadSource;
use wb_symbols::SourceFile;

const SOURCE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Uplink {
    writer: Arc<Writer>,
    rank: u32,
}

impl Uplink {
    pub fn new(writer: Arc<Writer>, rank: u32) -> Self {
        Self { writer, rank }
    }

    /// That the link has failed is for its reader to find.
    pub fn tell(&self, news: News) {
        // A relay may add many ranks to a report, and must still be able to send it.
        let longest = LONGEST_MESSAGE / 2;
        let size = postcard::serialize_with_flavor(&news, postcard::ser_flavors::Size::default());
        let too_long = || format!("The output is left out: it is over {} MiB.", longest >> 20);
        let news = match news {
            _ if size.is_ok_and(|size| size <= longest) => news,
            News::Answer(id, _) => News::Answer(
                id,
                Answer { printed: Vec::new(), outcome: Outcome::Failed(too_long()) },
            ),
            _ => News::Failed(too_long()),
        };
        _ = self.writer.send(&Report { ranks: RankSet::one(self.rank), news });
    }
}

/// A thread reads them, so that even a long command hears of an interrupt or of the link's end.
/// It does so by the signals that the engine heeds.
pub struct Orders {
    pub doorbell: Doorbell,
    queued: mpsc::Receiver<Order>,
    is_busy: Arc<AtomicBool>,
    /// An order that waits for a stop takes the others from the queue meanwhile, and needs no signal.
    is_waiting: Arc<AtomicBool>,
}

impl Orders {
    /// Also gives a way to read the front end's source files.
    pub fn start(reader: Reader, uplink: Uplink) -> io::Result<(Self, ReadSource)> {
        let (queue, queued) = mpsc::channel();
        let (pass_source, sources) = mpsc::channel();
        let orders = Self {
            doorbell: Doorbell::new()?,
            queued,
            is_busy: Arc::default(),
            is_waiting: Arc::default(),
        };
        let doorbell = orders.doorbell.clone();
        let is_busy = Arc::clone(&orders.is_busy);
        let is_waiting = Arc::clone(&orders.is_waiting);
        std::thread::spawn(move || {
            for order in reader.messages::<Order>() {
                match order.request {
                    Request::Source(file, text) => _ = pass_source.send((file, text)),
                    _ => {
                        if matches!(order.request, Request::Interrupt)
                            && is_busy.load(Ordering::SeqCst)
                            && !is_waiting.load(Ordering::SeqCst)
                        {
                            _ = kill_process(getpid(), Signal::INT);
                        }
                        _ = queue.send(order);
                        doorbell.ring();
                    }
                }
            }
            _ = kill_process(getpid(), Signal::TERM);
        });
        let read_source = move |wanted: &SourceFile| {
            uplink.tell(News::WantsSource(wanted.clone()));
            let mut replies = std::iter::from_fn(|| sources.recv_timeout(SOURCE_PATIENCE).ok());
            replies.find(|(file, _)| file == wanted)?.1
        };
        Ok((orders, Box::new(read_source)))
    }

    pub fn next(&self) -> Option<Order> {
        self.doorbell.reset();
        self.queued.try_recv().ok()
    }

    pub fn set_waiting(&self, is_waiting: bool) {
        self.is_waiting.store(is_waiting, Ordering::SeqCst);
    }

    pub fn while_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        self.set_waiting(false);
        let was_busy = self.is_busy.swap(true, Ordering::SeqCst);
        let result = work();
        self.is_busy.store(was_busy, Ordering::SeqCst);
        result
    }
}
