//! Compiles a kernel with no runtime, and runs one wave of it in the simulator.

// The simulator is handed raw memory.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;

use wb_sim::{
    Backing, Dispatch, Environment, Executor, Launch, MemoryMap, Observers, Outcome, Region,
    WorkGroup,
};
use wb_symbols::{Module, Program, SegmentKind};
use wb_target::{Address, Arch, Machine, RegisterId, RegisterInfo, TargetError, TargetResult};

const BIAS: u64 = 0x7f12_3400_0000;
const DATA: u64 = 0x1000_0000;

/// `build` is the compiler's version, the processor and the optimisation level.
pub fn compile(name: &str, source: &str, (version, processor, level): (u32, &str, u32)) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("device/{version}-{processor}-O{level}"));
    std::fs::create_dir_all(&directory).unwrap();
    let input = directory.join(format!("{name}.hip"));
    let output = directory.join(format!("{name}.co"));
    std::fs::write(&input, source).unwrap();
    let result = Command::new(format!("clang++-{version}"))
        .args([
            "-g",
            "-w",
            "-nogpuinc",
            "-nogpulib",
            "--cuda-device-only",
            "--no-gpu-bundle-output",
            "-c",
        ])
        .args([format!("-O{level}"), format!("--offload-arch={processor}")])
        .args([&input, Path::new("-o"), &output])
        .output()
        .expect("`cargo xtask test` installs the compilers");
    assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
    output
}

pub struct Wave {
    pub program: Program,
    pub group: WorkGroup,
    memory: MemoryMap,
    executor: Executor,
}

fn map(memory: &mut MemoryMap, start: u64, bytes: Vec<u8>) {
    let length = bytes.len() as u64;
    let backing = Backing::Direct(bytes.leak().as_mut_ptr());
    // SAFETY: the bytes have been leaked, so they stay for ever and nothing else refers to them.
    unsafe { memory.insert(Region { start, length, backing, writable: true }) };
}

impl Wave {
    /// The kernel takes one pointer, to zeros.
    pub fn start(code_object: &Path, kernel: &str, work_items: u32) -> Self {
        let module = Module::open(code_object).unwrap();
        let loaded = module.segments().iter().filter(|segment| segment.kind == SegmentKind::Load);
        let mut image =
            vec![0; loaded.clone().map(|segment| segment.range().end).max().unwrap() as usize + 64];
        for segment in loaded {
            let bytes =
                &module.image()[segment.file_offset as usize..][..segment.file_size as usize];
            image[segment.address as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        // Calls may go through the global offset table.
        let section = |name: &str| {
            module
                .section(name)
                .map_or(0..0, |found| found.range().start as usize..found.range().end as usize)
        };
        let word = |image: &[u8], at: usize| wb_target::little_endian(&image[at..at + 8]);
        for entry in section(".rela.dyn").step_by(24) {
            let symbol = section(".dynsym").start + 24 * (word(&image, entry + 8) >> 32) as usize;
            let storage = word(&image, entry) as usize;
            let value = BIAS + word(&image, symbol + 8) + word(&image, entry + 16);
            image[storage..storage + 8].copy_from_slice(&value.to_le_bytes());
        }
        let mut memory = MemoryMap::default();
        map(&mut memory, BIAS, image);
        map(&mut memory, DATA, [(DATA + 0x1000).to_le_bytes().to_vec(), vec![0; 0x4000]].concat());
        // Old code objects read the apertures from their queue's descriptor.
        let apertures = [wb_sim::APERTURES.local_base, wb_sim::APERTURES.private_base];
        memory
            .write(
                DATA + 0x840,
                &apertures.map(|base| ((base >> 32) as u32).to_le_bytes()).concat(),
            )
            .unwrap();

        let launch = Launch {
            kernel_object: BIAS + module.symbol(&format!("{kernel}.kd")).unwrap().address,
            kernel_arguments: DATA,
            grid_size: [work_items, 1, 1],
            group_size: [work_items, 1, 1],
            private_size: 64 << 10,
            local_size: 32 << 10,
            packet_address: DATA + 0x400,
            queue_address: DATA + 0x800,
            ..Launch::default()
        };
        let Arch::Amdgpu(number) = module.arch() else { panic!("not device code") };
        let dispatch = Dispatch::new(
            wb_sim::Arch::from_name(&format!("gfx{number:x}")).unwrap(),
            &memory,
            launch,
        );
        let mut program = Program::default();
        program.add(module, BIAS);
        Self {
            program,
            group: WorkGroup::new(&dispatch.unwrap(), 0),
            memory,
            executor: Executor::default(),
        }
    }

    pub fn run(&mut self) -> Outcome {
        let environment =
            Environment { memory: &self.memory, observers: &Observers::default(), code_version: 0 };
        self.executor.run(&mut self.group, &environment, &mut 10_000_000)
    }
}

impl Machine for Wave {
    fn arch(&self) -> Arch {
        self.program.modules()[0].module.arch()
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        self.group
            .read_memory(&self.memory, (0, self.lane()), address, buffer)
            .ok_or(TargetError::Memory(address))
    }

    fn write_memory(&self, address: Address, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::Memory(address))
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.group.waves()[0].read_register(register).ok_or(TargetError::NoSuchRegister)
    }

    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::NoSuchRegister)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        self.group.registers()
    }

    fn wave_size(&self) -> u32 {
        self.group.waves()[0].size().lanes() as u32
    }

    fn kernel_entry(&self) -> Option<u64> {
        Some(self.group.dispatch().entry())
    }
}
