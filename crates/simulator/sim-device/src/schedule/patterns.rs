//! Spares the runtime's fills a system call in every wave.
//!
//! Some runtimes leave a fill's pattern in the program's own memory. For one turn, the kernel sees a
//! copy of each such page that its arguments point to. The copy is read-only, so a write faults,
//! which makes the turn go on with the real map.

use std::sync::Arc;

use wb_sim::{Backing, Dispatch, MemoryMap, Region};

use crate::memory::PAGE_SIZE;

const ARGUMENTS: u64 = 8;

/// Puts the copies in `map`, and gives them.
///
/// # Safety
///
/// They must be kept, untouched, for as long as that map or a clone of it is used.
pub unsafe fn copy_into(map: &mut Arc<MemoryMap>, dispatch: &Dispatch) -> Vec<Vec<u8>> {
    let mut copies = Vec::new();
    for index in 0..ARGUMENTS {
        let mut argument = [0; 8];
        let at = dispatch.launch().kernel_arguments.wrapping_add(8 * index);
        let Ok(()) = map.read(at, &mut argument) else { break };
        let start = u64::from_le_bytes(argument) & !(PAGE_SIZE - 1);
        if !map.region(start).is_some_and(|it| matches!(it.backing, Backing::Indirect { .. })) {
            continue;
        }
        let mut page = vec![0; PAGE_SIZE as usize];
        if map.read(start, &mut page).is_ok() {
            let backing = Backing::Direct(page.as_mut_ptr());
            let region = Region { start, length: PAGE_SIZE, backing, writable: false };
            // SAFETY: the caller keeps the page.
            unsafe { Arc::make_mut(map).insert(region) };
            copies.push(page);
        }
    }
    copies
}
