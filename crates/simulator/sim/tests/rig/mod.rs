//! Runs a kernel in memory of the test's own, with no runtime and no driver.

// The memory is handed to the simulator as a raw mapping.
#![allow(unsafe_code)]
// Each test program uses a part of this.
#![allow(dead_code)]

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use wb_sim::{
    Arch, Backing, Dispatch, Environment, Executor, Launch, MemoryMap, Observers, Outcome, Region,
    WaveSize, WorkGroup,
};
use wb_target::amdgpu::vgpr;

pub const DESCRIPTOR: u64 = 0x10_0000;
pub const CODE: u64 = DESCRIPTOR + 0x100;
/// Writable, and the kernel's first argument register pair holds it.
pub const DATA: u64 = 0x7_0000_0000;
pub const DATA_SIZE: usize = 4096;

/// The machine code of each line.
pub fn assemble_for(arch: Arch, wave_size: WaveSize, source: &str) -> Vec<Vec<u8>> {
    let mut child = Command::new("llvm-mc-22")
        .args(["--triple=amdgcn-amd-amdhsa", "--show-encoding", &format!("--mcpu={arch}")])
        .arg(format!("--mattr=+wavefrontsize{}", wave_size.lanes()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("llvm-mc-22, from the package llvm-22");
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "cannot assemble:\n{source}");
    let byte = |text: &str| u8::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let bytes = |line: &str| {
        Some(line.split_once("encoding: [")?.1.trim_end_matches(']').split(',').map(byte).collect())
    };
    String::from_utf8(output.stdout).unwrap().lines().filter_map(bytes).collect()
}

pub struct Rig {
    pub memory: MemoryMap,
    pub observers: Observers,
    pub executor: Executor,
    pub dispatch: Arc<Dispatch>,
    pub group: WorkGroup,
    /// The address of each instruction.
    pub addresses: Vec<u64>,
    code_version: u64,
    _storage: [Vec<u64>; 2],
}

impl Rig {
    /// One work-group of so many work-items, with 1 KiB of local and 64 bytes of private memory. It
    /// starts with the scratch descriptor in s[0:3] and [`DATA`] in s[4:5].
    pub fn new(arch: Arch, items: u32, source: &str) -> Rig {
        let mut rig = Rig::empty(arch, arch.default_wave_size(), items);
        rig.load(&assemble_for(arch, arch.default_wave_size(), source));
        rig
    }

    pub fn empty(arch: Arch, wave_size: WaveSize, items: u32) -> Rig {
        let mut storage = [vec![0u64; 512], vec![0; DATA_SIZE / 8]];
        let mut memory = MemoryMap::default();
        for (start, words) in [DESCRIPTOR, DATA].into_iter().zip(&mut storage) {
            let backing = Backing::Direct(words.as_mut_ptr().cast());
            // SAFETY: the rig keeps the storage, and touches it only through the map.
            unsafe {
                memory.insert(Region {
                    start,
                    length: words.len() as u64 * 8,
                    backing,
                    writable: true,
                })
            };
        }
        let keep_denormals_and_ieee = 0xf0 << 12 | 1 << 21 | 1 << 23;
        let properties = 0b1001 | u32::from(wave_size == WaveSize::Wave32) << 10;
        for (offset, value) in
            [(16, 0x100), (48, keep_denormals_and_ieee), (52, 6 << 1 | 1 << 7), (56, properties)]
        {
            memory.write(DESCRIPTOR + offset, &u32::to_le_bytes(value)).unwrap();
        }
        let launch = Launch {
            kernel_object: DESCRIPTOR,
            kernel_arguments: DATA,
            grid_size: [items, 1, 1],
            group_size: [items, 1, 1],
            local_size: 1024,
            private_size: 64,
            has_ecc: arch.supports_ecc(),
            ..Launch::default()
        };
        let dispatch = Dispatch::new(arch, &memory, launch).unwrap();
        let mut group = WorkGroup::new(&dispatch, 0);
        group.waves_mut().iter_mut().zip(1..).for_each(|(wave, id)| wave.id.0 = id);
        let observers = Observers::default();
        let executor = Executor::default();
        Rig {
            memory,
            observers,
            executor,
            dispatch,
            group,
            addresses: Vec::new(),
            code_version: 0,
            _storage: storage,
        }
    }

    pub fn with_executor(self, executor: Executor) -> Rig {
        Rig { executor, ..self }
    }

    pub fn load(&mut self, instructions: &[Vec<u8>]) {
        let place = |next: &mut u64, bytes: &Vec<u8>| {
            Some(std::mem::replace(next, *next + bytes.len() as u64))
        };
        self.addresses = instructions.iter().scan(CODE, place).collect();
        self.memory.write(CODE, &instructions.concat()).unwrap();
        self.code_version += 1;
    }

    pub fn run(&mut self) -> Outcome {
        let environment = Environment {
            memory: &self.memory,
            observers: &self.observers,
            code_version: self.code_version,
        };
        self.executor.run(&mut self.group, &environment, &mut 100_000)
    }

    /// The number of the instruction that a wave stands at.
    pub fn line(&self, wave: usize) -> usize {
        self.addresses.iter().position(|&address| address == self.group.waves()[wave].pc()).unwrap()
    }

    /// A vector register of the first wave.
    pub fn lanes(&self, register: u32) -> Vec<u32> {
        dwords(&self.group.waves()[0].read_register(vgpr(register)).unwrap())
    }

    pub fn data(&self) -> Vec<u32> {
        let mut bytes = [0; DATA_SIZE];
        self.memory.read(DATA, &mut bytes).unwrap();
        dwords(&bytes)
    }
}

pub fn dwords(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword)).collect()
}

pub struct Random(pub fastrand::Rng);

impl Random {
    pub fn bits(&mut self) -> u32 {
        self.0.u32(..)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.bits() as usize % choices.len()].clone()
    }
}
