//! A core file of each version that has been released must go on opening.

use wb_target::{Address, AddressSpace, Lane, ThreadId, amdgpu};

fn note(owner: &str, kind: u32, contents: &[u8]) -> Vec<u8> {
    let mut note: Vec<u8> = [owner.len() as u32 + 1, contents.len() as u32, kind]
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect();
    for part in [format!("{owner}\0").as_bytes(), contents] {
        note.extend(part);
        note.resize(note.len().next_multiple_of(4), 0);
    }
    note
}

/// A core with one thread, no memory, and a GPU note of this version.
fn open_with_note(version: u32, contents: &[u8]) -> wb_corefile::Core {
    let notes = [note("CORE", 1, &[0; 336]), note("WAVEBREAK", version, contents)].concat();
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x04\0\x3e\0\x01\0\0\0".to_vec();
    file.extend([0, 64, 0].into_iter().flat_map(u64::to_le_bytes));
    file.extend([0, 0, 64, 56, 1, 0, 0, 0].into_iter().flat_map(u16::to_le_bytes));
    file.extend([4, 120, 0, 0, notes.len() as u64, 0, 4].into_iter().flat_map(u64::to_le_bytes));
    let path =
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("version-{version}.core"));
    std::fs::write(&path, [file, notes].concat()).unwrap();
    wb_corefile::open(&path, &Default::default()).unwrap()
}

#[test]
fn version_1_opens() {
    let json = include_bytes!("version-1.json");
    let core = open_with_note(
        1,
        &[&(json.len() as u64).to_le_bytes()[..], json, b"codesgprzeroone!ab"].concat(),
    );
    assert_eq!(
        (core.wave, core.signal, core.warnings),
        (Some((ThreadId(5), 1)), Some(11), Vec::new())
    );
    let gpu = core.gpu.unwrap();
    let lane = Some(Lane { thread: ThreadId(5), index: 1 });
    assert_eq!(gpu.read_register(ThreadId(5), amdgpu::sgpr(0)).unwrap(), b"sgpr");
    let mut bytes = [9; 4];
    gpu.read_memory(lane, Address::new(AddressSpace::PrivateLane, 0), &mut bytes).unwrap();
    assert_eq!(&bytes, b"one!");
    gpu.read_memory(lane, Address::new(AddressSpace::Generic, 1 << 48), &mut bytes).unwrap();
    assert_eq!(&bytes, b"ab\0\0");
    assert_eq!(gpu.dispatches().unwrap()[0].grid_size, [64, 1, 1]);
}

#[test]
fn a_later_version_opens_with_its_host_side() {
    let core = open_with_note(999, b"anything");
    assert!(core.gpu.is_none() && core.warnings[0].contains("newer wavebreak"));
    assert_eq!(core.host.threads().len(), 1);
}
