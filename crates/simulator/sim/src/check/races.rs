//! Who last touched each dword, and whether that is ordered before a new access.
//!
//! A wave's own accesses are ordered, since its lanes run in lock-step, and so are those of a group
//! across a barrier, and those of different dispatches. A wave that reads what another wrote, with
//! an atomic or a load that bypasses the caches, is taken to come after everything that any wave
//! did before that write. This errs towards silence.

/// Bits of [`Stamp::flags`]. The low four say which bytes of the dword were touched.
pub mod flag {
    pub const BYTES: u8 = 0xf;
    pub const ATOMIC: u8 = 1 << 4;
    /// The wave had executed a fence.
    pub const FENCED: u8 = 1 << 5;
    /// It conflicts with nothing: a store of the value that another had already stored, or one
    /// marked as atomic.
    pub const HARMLESS: u8 = 1 << 6;
    pub const COMPARES: u8 = 1 << 7;
}

/// One access. With no bytes, there has been none.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Stamp {
    /// The time, and below it the dispatch's number.
    pub moment: u64,
    /// The group's index, and below it five bits for the wave's.
    pub wave: u32,
    /// From the kernel's entry.
    pub pc: i32,
    pub callers: super::calls::Callers,
    pub lane: u8,
    pub flags: u8,
}

impl Stamp {
    pub fn time(&self) -> u64 {
        self.moment >> 16
    }

    pub fn is_atomic(&self) -> bool {
        self.flags & flag::ATOMIC != 0
    }

    pub fn group(&self) -> u32 {
        self.wave >> 5
    }

    fn dispatch(&self) -> u16 {
        self.moment as u16
    }
}

/// How far a wave has caught up with what others did.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// It knows that everything up to this time has happened.
    seen: u64,
    /// With a fence on either side, other groups' stores up to this time have also reached it.
    visible: u64,
    pub has_fenced: bool,
}

impl Clock {
    pub fn starting_at(time: u64) -> Clock {
        Clock { seen: time, visible: time, has_fenced: false }
    }

    pub fn joined(self, other: Clock) -> Clock {
        Clock {
            seen: self.seen.max(other.seen),
            visible: self.visible.max(other.visible),
            has_fenced: self.has_fenced | other.has_fenced,
        }
    }

    pub fn fence(&mut self) {
        self.visible = self.seen;
        self.has_fenced = true;
    }

    /// The wave has read, in a way that synchronises, what `write` stored.
    pub fn acquire(&mut self, write: &Stamp) {
        self.seen = self.seen.max(write.time());
        if write.flags & flag::FENCED != 0 {
            self.visible = self.visible.max(write.time());
        }
    }
}

/// An access that is being made, and what is ordered before it.
pub struct Observer {
    pub stamp: Stamp,
    pub clock: Clock,
    pub barrier_time: u64,
    pub writes: bool,
}

impl Observer {
    #[inline(always)]
    fn conflicts(&self, earlier: &Stamp, is_write: bool) -> bool {
        let both = earlier.flags & self.stamp.flags;
        if both & flag::BYTES == 0
            || both & flag::ATOMIC != 0
            || earlier.wave == self.stamp.wave
            || earlier.dispatch() != self.stamp.dispatch()
        {
            return false;
        }
        // A loop around a compare-and-swap starts with a plain load, and copes with whatever that
        // gave.
        if !(is_write && self.writes) && (earlier.flags | self.stamp.flags) & flag::COMPARES != 0 {
            return false;
        }
        // An atomic store is a plain one to the hardware. After a fence, take it for the release
        // that it usually is.
        let releases =
            |store: &Stamp, atomic: &Stamp| store.flags & flag::FENCED != 0 && atomic.is_atomic();
        if is_write
            && self.writes
            && (releases(earlier, &self.stamp) || releases(&self.stamp, earlier))
        {
            return false;
        }
        let horizon = match earlier.group() == self.stamp.group() {
            true => self.clock.seen.max(self.barrier_time),
            false if is_write && !earlier.is_atomic() => self.clock.visible,
            false => self.clock.seen,
        };
        earlier.time() > horizon && (earlier.flags | self.stamp.flags) & flag::HARMLESS == 0
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub write: Stamp,
    /// While `write` is atomic: the plain store before it, which later atomics may still race with.
    store: Stamp,
    /// And an atomic operation before it by another wave, if possible of another group, which a later
    /// plain access may still race with.
    update: Stamp,
    /// The latest read, and the latest by another wave.
    reads: [Stamp; 2],
    /// Which bytes hold something that was written, once `is_known`.
    pub written: u8,
    pub is_known: bool,
}

impl Cell {
    pub fn new(is_written: bool) -> Cell {
        Cell {
            written: if is_written { flag::BYTES } else { 0 },
            is_known: true,
            ..Cell::default()
        }
    }

    #[inline(always)]
    pub fn note_read(&mut self, stamp: Stamp) {
        if self.reads[0].wave != stamp.wave {
            self.reads[1] = self.reads[0];
        }
        self.reads[0] = stamp;
    }

    #[inline(always)]
    pub fn note_write(&mut self, stamp: Stamp) {
        let has_foreign_update = self.update.is_atomic()
            && self.update.dispatch() == stamp.dispatch()
            && self.update.group() != stamp.group();
        if !self.write.is_atomic() {
            self.store = self.write;
        } else if self.write.group() != stamp.group()
            || self.write.wave != stamp.wave && !has_foreign_update
        {
            self.update = self.write;
        }
        self.write = stamp;
    }

    /// Notes a read, and returns the write that it races with.
    #[inline(always)]
    pub fn read(&mut self, observer: &Observer) -> Option<Stamp> {
        self.note_read(observer.stamp);
        self.racing_write(observer)
    }

    #[inline(always)]
    fn racing_write(&self, observer: &Observer) -> Option<Stamp> {
        if observer.conflicts(&self.write, true) {
            return Some(self.write);
        }
        let hidden = if observer.stamp.is_atomic() { &self.store } else { &self.update };
        (self.write.is_atomic() && observer.conflicts(hidden, true)).then_some(*hidden)
    }

    /// The observer's own load of these bytes, if it has made one since the last barrier.
    pub fn own_read(&self, observer: &Observer) -> Option<Stamp> {
        self.reads.into_iter().find(|read| {
            read.wave == observer.stamp.wave
                && read.flags & observer.stamp.flags & flag::BYTES != 0
                && read.time() > observer.barrier_time
        })
    }

    /// The access that a write would race with, and whether that was a write too.
    #[inline(always)]
    pub fn rival_of_write(&self, observer: &Observer) -> Option<(Stamp, bool)> {
        if let Some(write) = self.racing_write(observer) {
            return Some((write, true));
        }
        self.reads.iter().find(|read| observer.conflicts(read, false)).map(|&read| (read, false))
    }
}
