//! Copies of lanes are run from the start of real kernels, and must wait on the address that the
//! host computes.

use crate::support::compile::compile;
use crate::support::nvcc::toolkit;
use std::process::Command;
use wb_symbols::Module;
use wb_target::nvidia::{STOP_PC, constant_bank, general};
use wb_target::{
    Address, Apertures, Arch, Machine, Polling, RegisterId, RegisterInfo, TargetResult, WorkItem,
};

const SOURCE: &str = "cuda/waits.cu";
const CODE: u64 = 0x10_0000;
const CONSTANTS: u64 = 0x1000;
const DATA: u64 = 0x5_ffff_f000;
const THREAD: u32 = 3;
const BLOCK: u32 = 2;

/// All memory is zero but for the code and the arguments.
struct Start<'a> {
    sm: u16,
    image: &'a [u8],
    pc: u64,
    arguments: Vec<u8>,
    registers: Vec<(RegisterId, u64)>,
}

impl Machine for Start<'_> {
    fn arch(&self) -> Arch {
        Arch::Nvidia(self.sm)
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        let first_argument =
            CONSTANTS + [0x160, 0x210, 0x380][usize::from(self.sm / 10).clamp(8, 10) - 8];
        for (at, byte) in (address.offset..).zip(buffer) {
            let within =
                |start: u64, bytes: &[u8]| bytes.get(at.checked_sub(start)? as usize).copied();
            *byte =
                within(CODE, self.image).or(within(first_argument, &self.arguments)).unwrap_or(0);
        }
        Ok(())
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        let known = [(STOP_PC, self.pc), (constant_bank(0), CONSTANTS)];
        Ok(known
            .iter()
            .chain(&self.registers)
            .find(|(id, _)| *id == register)
            .map_or(0xbad, |(_, value)| *value)
            .to_le_bytes()
            .into())
    }

    fn write_memory(&self, _: Address, _: &[u8]) -> TargetResult<()> {
        panic!("the program's memory was written")
    }

    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        panic!("the program's register was written")
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        Vec::new()
    }

    fn apertures(&self) -> Option<Apertures> {
        Some(Apertures { local_base: 1 << 60, private_base: 1 << 61, size: 1 << 24 })
    }

    fn work_item(&self) -> Option<WorkItem> {
        let thread_index = [THREAD, 0, 0];
        let block_index = [0, BLOCK, 0];
        Some(WorkItem { thread_index, block_index, block_size: [32, 1, 1], grid_size: [1, 4, 1] })
    }
}

pub fn waiting_loops_are_found(sm: u16) {
    let cubin = compile(SOURCE, &["CC=nvcc", "-cubin", &format!("-arch=sm_{sm}"), "-O2"]);
    let image = std::fs::read(&cubin).unwrap();
    let module = Module::open(&cubin).unwrap();
    let kernels = || {
        module.sections().iter().filter_map(|it| {
            Some((
                it.name.strip_prefix(".text.")?,
                CODE + it.file_offset..CODE + it.file_offset + it.size,
            ))
        })
    };
    let start = |kernel: &str, [a, b]: [i32; 2]| {
        let numbers = [a - THREAD as i32, b - BLOCK as i32].map(i32::to_le_bytes).concat();
        let pc = kernels().find(|(name, _)| *name == kernel).unwrap().1.start;
        Start {
            sm,
            image: &image,
            pc,
            arguments: [&DATA.to_le_bytes(), &numbers[..]].concat(),
            registers: Vec::new(),
        }
    };
    let mut code = wb_sass::Code::default();
    let all = kernels().map(|(_, range)| range.start).collect();
    let function_at = |at| kernels().map(|(_, range)| range).find(|range| range.contains(&at));
    code.extend(&toolkit().join("bin/nvdisasm"), &start("counts", [0, 0]), all, &function_at)
        .unwrap();

    let host = compile(SOURCE, &["CC=nvcc", "-O2"]);
    let mut random = fastrand::Rng::with_seed(sm.into());
    for _ in 0..12 {
        let numbers =
            [(); 2].map(|()| random.i32(-2_000_000_000..2_000_000_000) >> random.u32(0..24));
        let output =
            Command::new(&host).args(numbers.map(|it| it.to_string())).output().unwrap().stdout;
        let expected = String::from_utf8(output).unwrap();
        assert_eq!(expected.lines().count(), 6);
        for (kernel, offset) in expected.lines().filter_map(|line| line.split_once(' ')) {
            let reads = vec![(Address::global(DATA.wrapping_add(offset.parse().unwrap())), 4)];
            let polling =
                Polling { reads, repeats_exactly: kernel != "on_bytes", has_begun: false };
            assert_eq!(
                wb_sass::find_spin(&start(kernel, numbers), &code),
                Some(polling),
                "{kernel} {numbers:?}"
            );
        }
    }
    for kernel in ["counts", "searches", "gets_the_lock"] {
        assert_eq!(wb_sass::find_spin(&start(kernel, [0, 0]), &code), None, "{kernel}");
    }
}

/// `a = array[index]` as `-G` compiles it, with the index in R2 and R3, and the array in R5 and R4.
pub fn a_loads_address_is_worked_out_again() {
    const CODE_OF_LOAD: [u128; 8] = [
        0x003fde0000000f00_0000000200067202, // MOV R6, R2
        0x003fde0000000f00_0000000300077202, // MOV R7, R3
        0x003fde0000010207_0000000206077819, // SHF.L.U64.HI R7, R6, 0x2, R7
        0x003fde00000006ff_0000000206067819, // SHF.L.U32 R6, R6, 0x2, RZ
        0x003fde0007f1e0ff_0000000605067210, // IADD3 R6, P0, R5, R6, RZ
        0x003fde00007fe4ff_0000000704077210, // IADD3.X R7, R4, R7, RZ, P0, !PT
        0x003fde00000e0000_000000000a0472ca, // R2UR UR4, R10
        0x00321e000c101900_0000000406067980, // LD.E R6, desc[UR4][R6.64]
    ];
    let image: Vec<u8> = CODE_OF_LOAD.into_iter().flat_map(u128::to_le_bytes).collect();
    let end = CODE + image.len() as u64;
    let index = (1 << 36) + 0x500;
    let address = DATA + 4 * index;
    let after = |high: u64| {
        let words = [index & 0xffff_ffff, index >> 32, DATA >> 32, DATA & 0xffff_ffff, 0, high];
        let registers = (2..).map(general).zip(words).collect();
        Start { sm: 90, image: &image, pc: end, arguments: Vec::new(), registers }
    };
    let mut code = wb_sass::Code::default();
    code.extend(&toolkit().join("bin/nvdisasm"), &after(0), vec![CODE], &|_| Some(CODE..end))
        .unwrap();
    let found = |high, skipped: u64| {
        wb_sass::address_of_load(
            &after(high),
            &code,
            CODE + skipped * wb_sass::SIZE,
            end - wb_sass::SIZE,
        )
    };
    assert_eq!(found(address >> 32, 0), Some(address));
    assert_eq!(found(7, 0), None, "the half that is left disagrees");
    assert_eq!(found(address >> 32, 2), None, "R6 no longer holds the index");
}
