//! The links that lead down from the front end or from a relay. Each has threads of its own, so a
//! peer that is slow or gone holds up no other.

use super::Doorbell;
use super::link::{Heard, Link, Secret, Side, Wire, Writer};
use crate::RankSet;
use crate::protocol::{Identity, News, Order, Refusal, Report, VERSION};
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// A peer that says nothing for this long is reported as silent.
pub const SILENCE: Duration = Duration::from_secs(10);
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// Further callers wait their turn.
const MOST_HANDSHAKES: usize = 128;
/// When this many reports are unread the peers wait, and so in the end do the ranks that print.
const MOST_UNREAD: usize = 1024;

type PeerId = u64;

enum Arrival<T> {
    Opened(PeerId, Peer),
    Report(PeerId, Report),
    /// Of all the peer's ranks.
    Fate(PeerId, News),
    Refused(Identity),
    Other(T),
}

pub enum Event<T> {
    Report(Report),
    /// What was given to [`Inbox::post`].
    Other(T),
}

struct Peer {
    ranks: RankSet,
    orders: mpsc::Sender<Order>,
    writer: Arc<Writer>,
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.writer.close();
    }
}

/// The way into a hub, for other threads.
pub struct Inbox<T> {
    arrivals: mpsc::SyncSender<Arrival<T>>,
    doorbell: Doorbell,
    secret: Secret,
}

impl<T> Clone for Inbox<T> {
    fn clone(&self) -> Self {
        Self {
            arrivals: self.arrivals.clone(),
            doorbell: self.doorbell.clone(),
            secret: self.secret.clone(),
        }
    }
}

impl<T: Send + 'static> Inbox<T> {
    pub fn post(&self, other: T) {
        self.deliver(Arrival::Other(other));
    }

    /// False once the hub has gone.
    fn deliver(&self, arrival: Arrival<T>) -> bool {
        let is_delivered = self.arrivals.send(arrival).is_ok();
        self.doorbell.ring();
        is_delivered
    }

    pub fn secure(&self, wire: Wire) -> io::Result<Link> {
        Link::secure(wire, Side::Listener, &self.secret, &Identity::own(), HANDSHAKE_PATIENCE)
    }

    /// Returns when the link has ended.
    pub fn serve(&self, Link { mut reader, writer, peer }: Link) {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        if peer.version != VERSION {
            self.deliver(Arrival::Refused(peer));
            return;
        }
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed);
        let (orders, queued) = mpsc::channel();
        let sending = Arc::clone(&writer);
        std::thread::spawn(move || {
            _ = queued.iter().try_for_each(|order: Order| sending.send(&order));
            sending.close();
        });
        self.deliver(Arrival::Opened(id, Peer { ranks: RankSet::default(), orders, writer }));
        let mut was_silent = false;
        while let Ok(heard) = reader.receive(Some(SILENCE)) {
            let is_silent = matches!(heard, Heard::Nothing);
            if is_silent != was_silent {
                let news = if is_silent { News::Silent } else { News::HeardAgain };
                self.deliver(Arrival::Fate(id, news));
                was_silent = is_silent;
            }
            if let Heard::Message(report) = heard
                && !self.deliver(Arrival::Report(id, report))
            {
                return;
            }
        }
        self.deliver(Arrival::Fate(id, News::Lost));
    }

    /// Returns when the socket has been shut down.
    fn accept_all(&self, listener: &OwnedFd) {
        const PAUSE: Duration = Duration::from_millis(10);
        let handshakes = Arc::new(AtomicUsize::new(0));
        loop {
            while handshakes.load(Ordering::Relaxed) >= MOST_HANDSHAKES {
                std::thread::sleep(PAUSE);
            }
            let socket = match rustix::net::accept_with(listener, rustix::net::SocketFlags::CLOEXEC)
            {
                Ok(socket) => socket,
                Err(rustix::io::Errno::INVAL) => return,
                Err(_) => {
                    std::thread::sleep(PAUSE);
                    continue;
                }
            };
            handshakes.fetch_add(1, Ordering::Relaxed);
            let handshakes = Arc::clone(&handshakes);
            let inbox = self.clone();
            std::thread::spawn(move || {
                let link = Wire::of_socket(socket).and_then(|wire| inbox.secure(wire));
                handshakes.fetch_sub(1, Ordering::Relaxed);
                if let Ok(link) = link {
                    inbox.serve(link);
                }
            });
        }
    }
}

/// Dropping it closes every link.
pub struct Hub<T> {
    inbox: Inbox<T>,
    arrivals: mpsc::Receiver<Arrival<T>>,
    peers: HashMap<PeerId, Peer>,
    /// Those that have ever joined.
    ranks: RankSet,
    listeners: Vec<Arc<OwnedFd>>,
}

impl<T: Send + 'static> Hub<T> {
    pub fn new(secret: Secret) -> io::Result<Self> {
        let (sender, arrivals) = mpsc::sync_channel(MOST_UNREAD);
        Ok(Self {
            inbox: Inbox { arrivals: sender, doorbell: Doorbell::new()?, secret },
            arrivals,
            peers: HashMap::new(),
            ranks: RankSet::default(),
            listeners: Vec::new(),
        })
    }

    pub fn inbox(&self) -> Inbox<T> {
        self.inbox.clone()
    }

    /// Readable when [`Self::next`] may have something.
    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.inbox.doorbell.as_fd()
    }

    /// Takes a socket that is bound.
    pub fn listen(&mut self, socket: OwnedFd) -> io::Result<()> {
        rustix::net::listen(&socket, 4096)?;
        let socket = Arc::new(socket);
        self.listeners.push(Arc::clone(&socket));
        let inbox = self.inbox();
        std::thread::spawn(move || inbox.accept_all(&socket));
        Ok(())
    }

    /// The ranks that can still be reached.
    pub fn linked(&self) -> RankSet {
        self.peers.values().map(|peer| &peer.ranks).collect()
    }

    /// Never blocks.
    pub fn send(&self, order: &Order) {
        for peer in self.peers.values() {
            let ranks = peer.ranks.within(&order.ranks);
            if !ranks.is_empty() {
                _ = peer.orders.send(Order { id: order.id, ranks, request: order.request.clone() });
            }
        }
    }

    /// `None` if the deadline passes first.
    pub fn next(&mut self, deadline: Option<Instant>) -> Option<Event<T>> {
        loop {
            let arrival = self.arrivals.try_recv().ok().or_else(|| {
                self.inbox.doorbell.reset();
                let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
                let arrival = self.arrivals.recv_timeout(left.unwrap_or(Duration::MAX)).ok()?;
                // Others may have come with it, and rung before the reset.
                self.inbox.doorbell.ring();
                Some(arrival)
            })?;
            if let Some(event) = self.sort_out(arrival) {
                return Some(event);
            }
        }
    }

    fn sort_out(&mut self, arrival: Arrival<T>) -> Option<Event<T>> {
        let refusal = |why| Report { ranks: RankSet::default(), news: News::Refused(why) };
        let report = match arrival {
            Arrival::Other(other) => return Some(Event::Other(other)),
            Arrival::Refused(peer) => refusal(Refusal::Version(peer)),
            Arrival::Opened(id, peer) => {
                self.peers.insert(id, peer);
                return None;
            }
            Arrival::Fate(id, News::Lost) => {
                Report { ranks: self.peers.remove(&id)?.ranks.clone(), news: News::Lost }
            }
            Arrival::Fate(id, news) => Report { ranks: self.peers.get(&id)?.ranks.clone(), news },
            Arrival::Report(id, Report { ranks, news }) => {
                let peer = self.peers.get_mut(&id)?;
                match news {
                    News::Joined { .. } if self.ranks.meets(&ranks) => {
                        refusal(Refusal::SecondAgent(ranks.within(&self.ranks)))
                    }
                    News::Joined { .. } => {
                        self.ranks.add(&ranks);
                        peer.ranks.add(&ranks);
                        Report { ranks, news }
                    }
                    // A peer speaks only for its own ranks.
                    _ => {
                        let ranks = ranks.within(&peer.ranks);
                        if news == News::Lost {
                            peer.ranks.remove(&ranks);
                        }
                        Report { ranks, news }
                    }
                }
            }
        };
        let is_news = !report.ranks.is_empty() || matches!(report.news, News::Refused(_));
        is_news.then_some(Event::Report(report))
    }
}

impl<T> Hub<T> {
    pub fn stop_listening(&mut self) {
        for listener in self.listeners.drain(..) {
            _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        }
    }

    /// Tells every agent that the job is over.
    pub fn close(&mut self) {
        self.stop_listening();
        self.peers.clear();
    }
}

impl<T> Drop for Hub<T> {
    fn drop(&mut self) {
        self.close();
    }
}
