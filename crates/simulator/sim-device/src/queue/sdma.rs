//! The copy engine's queues.

use super::{QueueError, Ring};
use crate::memory::{Memory, Unmapped};
use crate::signal;

const NOP: u32 = 0;
const COPY: u32 = 1;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const ATOMIC: u32 = 10;
const FILL: u32 = 11;
const TIMESTAMP: u32 = 13;
const CACHE_CONTROL: u32 = 17;

const COPY_LINEAR: u32 = 0;
const COPY_RECTANGLE: u32 = 4;
/// Bits of a linear copy's header: a second destination, and those that only advise the caches.
const BROADCAST: u32 = 1 << 27;
const CACHE_HINTS: u32 = 1 << 19 | 1 << 28;
const FENCE_64: u32 = 2;
const ATOMIC_ADD_64: u32 = 47;
const LONGEST_PACKET: usize = 13;

/// Bytes that a packet has read or written, for watchpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    pub address: u64,
    pub size: u64,
    pub written: bool,
}

struct Packet([u32; LONGEST_PACKET]);

impl Packet {
    fn bits(&self, word: usize, shift: u32, count: u32) -> u64 {
        u64::from(self.0[word]) >> shift & ((1 << count) - 1)
    }

    fn wide(&self, word: usize) -> u64 {
        u64::from(self.0[word]) | u64::from(self.0[word + 1]) << 32
    }
}

pub struct CopyEngine<'a> {
    pub memory: &'a Memory,
    /// gfx12 has wider fields for rectangles.
    pub wide_rectangles: bool,
    pub touched: &'a mut dyn FnMut(Touch),
}

impl CopyEngine<'_> {
    /// Executes the next packet. False if there is none, or it has to wait.
    pub fn advance(&mut self, ring: &mut Ring) -> Result<bool, QueueError> {
        if self.memory.load_u64(ring.write_pointer)? <= ring.position {
            return Ok(false);
        }
        let mut packet = Packet([0; LONGEST_PACKET]);
        for (index, word) in (0..).zip(&mut packet.0) {
            *word = self.memory.load_u32(ring.address + (ring.position + 4 * index) % ring.size)?;
        }
        let Some(words) = self.execute(&packet)? else { return Ok(false) };
        ring.position += 4 * words;
        self.memory.store_u64(ring.read_pointer, ring.position)?;
        Ok(true)
    }

    /// The packet's length in words, once it is done.
    fn execute(&mut self, packet: &Packet) -> Result<Option<u64>, QueueError> {
        let header = packet.0[0];
        let length = match (header & 0xff, header >> 8 & 0xff) {
            (NOP, _) => 1 + packet.bits(0, 16, 14),
            (COPY, COPY_LINEAR) if header & !(BROADCAST | CACHE_HINTS) == COPY => {
                self.copy_linear(packet)?
            }
            (COPY, COPY_RECTANGLE) => self.copy_rectangle(packet).map(|()| 13)?,
            (FENCE, FENCE_64) => {
                self.memory.store_u64(packet.wide(1), packet.wide(3)).map(|()| 5)?
            }
            (FENCE, 0) => self.memory.store_u32(packet.wide(1), packet.0[3]).map(|()| 4)?,
            (TRAP, _) => {
                signal::set_event(self.memory, packet.bits(1, 0, 28) as u32);
                2
            }
            (POLL, 0) if !self.poll(packet)? => return Ok(None),
            (POLL, 0) => 6,
            (ATOMIC, 0) if header >> 25 == ATOMIC_ADD_64 => {
                self.memory.add_u64(packet.wide(1), packet.wide(3)).map(|()| 8)?
            }
            (FILL, 0) => self.fill(packet).map(|()| 5)?,
            (TIMESTAMP, _) => self.memory.store_u64(packet.wide(1), signal::now()).map(|()| 3)?,
            (CACHE_CONTROL, _) => 5,
            _ => {
                return Err(QueueError::BadPacket(format!(
                    "copy packet {header:#010x} is not supported"
                )));
            }
        };
        Ok(Some(length))
    }

    fn copy(&mut self, from: u64, to: u64, size: u64) -> Result<(), Unmapped> {
        self.memory.copy(from, to, size)?;
        (self.touched)(Touch { address: from, size, written: false });
        (self.touched)(Touch { address: to, size, written: true });
        Ok(())
    }

    /// Gives the packet's length.
    fn copy_linear(&mut self, packet: &Packet) -> Result<u64, Unmapped> {
        let from = packet.wide(3);
        let size = packet.bits(1, 0, 30) + 1;
        self.copy(from, packet.wide(5), size)?;
        if packet.0[0] & BROADCAST == 0 {
            return Ok(7);
        }
        self.copy(from, packet.wide(7), size).map(|()| 9)
    }

    fn copy_rectangle(&mut self, packet: &Packet) -> Result<(), Unmapped> {
        let element = packet.bits(0, 29, 3);
        let (plane, depth, pitch, slice) =
            if self.wide_rectangles { (16, 14, 16, 32) } else { (14, 11, 19, 28) };
        let row_address = |base: usize, y: u64, z: u64| {
            let x = packet.bits(base + 2, 0, plane);
            let y = (y + packet.bits(base + 2, 16, plane))
                * (packet.bits(base + 3, 32 - pitch, pitch) + 1);
            let z = (z + packet.bits(base + 3, 0, depth)) * (packet.bits(base + 4, 0, slice) + 1);
            packet.wide(base).wrapping_add((x + y + z) << element)
        };
        for z in 0..=packet.bits(12, 0, depth) {
            for y in 0..=packet.bits(11, 16, plane) {
                self.copy(
                    row_address(1, y, z),
                    row_address(6, y, z),
                    (packet.bits(11, 0, plane) + 1) << element,
                )?;
            }
        }
        Ok(())
    }

    fn fill(&mut self, packet: &Packet) -> Result<(), Unmapped> {
        let unit = 1 << packet.bits(0, 30, 2).min(2);
        let units = packet.bits(4, 0, 30) as usize / unit + 1;
        let bytes = packet.0[3].to_le_bytes()[..unit].repeat(units);
        self.memory.write(packet.wide(1), &bytes)?;
        (self.touched)(Touch { address: packet.wide(1), size: bytes.len() as u64, written: true });
        Ok(())
    }

    fn poll(&self, packet: &Packet) -> Result<bool, Unmapped> {
        let polls_a_register = packet.bits(0, 31, 1) == 0;
        if polls_a_register {
            return Ok(true);
        }
        let value = self.memory.load_u32(packet.wide(1))? & packet.0[4];
        let reference = packet.0[3];
        Ok(match packet.bits(0, 28, 3) {
            1 => value < reference,
            2 => value <= reference,
            3 => value == reference,
            4 => value != reference,
            5 => value >= reference,
            6 => value > reference,
            _ => true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::tests::{allocate, memory};

    fn execute(memory: &Memory, words: &[u32]) -> Option<u64> {
        let mut packet = Packet([0; LONGEST_PACKET]);
        packet.0[..words.len()].copy_from_slice(words);
        CopyEngine { memory, wide_rectangles: false, touched: &mut |_| {} }
            .execute(&packet)
            .unwrap()
    }

    #[test]
    fn a_rectangle_follows_both_pitches() {
        let memory = memory();
        allocate(&memory, 0x1000, 0x1000);
        memory.write(0x1000, b"abcdefghijkl").unwrap();
        // Two columns from x = 1 of three rows of four, into rows of three.
        execute(
            &memory,
            &[0x401, 0x1000, 0, 1, 3 << 13, 0, 0x1800, 0, 0, 2 << 13, 0, 2 << 16 | 1, 0],
        );
        assert_eq!(memory.read_array(0x1800), Ok(*b"bc\0fg\0jk\0"));
    }

    #[test]
    fn a_broadcast_reaches_both_destinations_and_other_forms_are_refused() {
        let memory = memory();
        allocate(&memory, 0x1000, 0x1000);
        memory.write(0x1000, b"abc").unwrap();
        let words = [BROADCAST | COPY, 2, 0, 0x1000, 0, 0x1100, 0, 0x1200, 0];
        assert_eq!(execute(&memory, &words), Some(9));
        assert_eq!([0x1100, 0x1200].map(|at| memory.read_array(at)), [Ok(*b"abc"); 2]);
        for header in [1 << 20 | COPY, 9 << 8 | COPY, 5 << 8 | POLL] {
            let mut engine =
                CopyEngine { memory: &memory, wide_rectangles: false, touched: &mut |_| {} };
            let answer = engine.execute(&Packet([header; LONGEST_PACKET]));
            assert!(matches!(answer, Err(QueueError::BadPacket(_))));
        }
    }

    #[test]
    fn a_poll_waits_for_its_value_and_a_fill_gives_it() {
        let memory = memory();
        allocate(&memory, 0x1000, 0x1000);
        let poll = [0xb000_0008, 0x1004, 0, 7, u32::MAX];
        assert_eq!(execute(&memory, &poll), None);
        execute(&memory, &[0x8000_000b, 0x1000, 0, 7, 4]);
        assert_eq!(execute(&memory, &poll), Some(6));
        assert_eq!(memory.load_u32(0x1008), Ok(0));
    }
}
