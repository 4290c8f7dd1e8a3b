//! Finding a launch that has no place in a queue, which otherwise only a card would test.

use wb_launch_notes::format::{ArgumentDigest, LAUNCHES, Launch, WORDS, hash_of, item, kind};
use wb_launch_notes::{Kernel, NotedCall, NotedFrame, Notes, Origins};
use wb_target::{Address, Arch, Machine, RegisterId, RegisterInfo, TargetResult};
use zerocopy::IntoBytes;

const HEADER: usize = 8;
const RING: usize = HEADER + 16;
const STACKS: usize = RING + LAUNCHES as usize * size_of::<Launch>();

/// A program's memory, with the library's variable at 0.
struct Program {
    memory: Vec<u8>,
    launches: u64,
    words: u64,
}

impl Machine for Program {
    fn arch(&self) -> Arch {
        Arch::X86_64
    }
    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        buffer.copy_from_slice(&self.memory[address.offset as usize..][..buffer.len()]);
        Ok(())
    }
    fn write_memory(&self, _: Address, _: &[u8]) -> TargetResult<()> {
        unreachable!()
    }
    fn read_register(&self, _: RegisterId) -> TargetResult<Vec<u8>> {
        unreachable!()
    }
    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        unreachable!()
    }
    fn registers(&self) -> Vec<RegisterInfo> {
        unreachable!()
    }
}

fn kernel(argument: u32) -> Kernel {
    let arguments = argument.to_le_bytes().into();
    Kernel { symbol: b"add".into(), arguments, ..Kernel::default() }
}

impl Program {
    /// The first stack lies across the end of the ring.
    fn new() -> Self {
        Self { memory: vec![0; STACKS + 8 * WORDS as usize], launches: 0, words: WORDS - 2 }
    }

    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.memory[at..][..bytes.len()].copy_from_slice(bytes);
    }

    /// `caller` is the only return address of its stack.
    fn note(&mut self, kind: u32, caller: u64, stream: u64, argument: u32) {
        let stack = self.words;
        for word in [3, item::NATIVE, 0, caller] {
            self.put(STACKS + 8 * (self.words % WORDS) as usize, word.as_bytes());
            self.words += 1;
        }
        let mut arguments = ArgumentDigest::default();
        arguments.add(0, argument);
        let at = RING + (self.launches % LAUNCHES) as usize * size_of::<Launch>();
        self.launches += 1;
        let kernel = hash_of(b"add");
        let number = self.launches;
        let launch = Launch { number, kind, stack, stream, kernel, arguments, ..Launch::default() };
        self.put(at, launch.as_bytes());
        self.put(0, [HEADER as u64, self.launches, self.words].as_bytes());
    }

    fn origins(&self, kernel: &Kernel, later: Option<usize>, is_launching: bool) -> Origins {
        Notes::read(self, 0).unwrap().origins(kernel, || later, |_| is_launching)
    }

    fn launchers(&self, kernel: &Kernel, later: Option<usize>, is_launching: bool) -> Vec<u64> {
        callers(&self.origins(kernel, later, is_launching).launches)
    }
}

fn callers(calls: &[NotedCall]) -> Vec<u64> {
    let caller = |call: &NotedCall| match call.stack.frames[..] {
        [NotedFrame::Native { return_address }] => return_address,
        _ => panic!("{call:?}"),
    };
    calls.iter().map(caller).collect()
}

#[test]
fn launches_are_told_apart_by_their_arguments_and_then_by_their_order() {
    let mut program = Program::new();
    for (caller, argument) in [(10, 1), (20, 2), (30, 1), (40, 1)] {
        program.note(kind::KERNEL, caller, 1, argument);
    }
    assert_eq!(program.launchers(&kernel(2), None, false), [20]);
    assert_eq!(program.launchers(&kernel(3), None, false), []);
    assert_eq!(program.launchers(&kernel(1), None, false), [40, 30, 10]);
    assert_eq!(program.launchers(&kernel(1), Some(3), false), [10]);
    assert_eq!(program.launchers(&kernel(1), Some(0), false), [40]);
    assert_eq!(program.launchers(&kernel(1), Some(0), true), [40, 30]);
}

#[test]
fn a_wait_that_is_over_rules_out_what_came_before_it_in_its_stream() {
    let mut program = Program::new();
    program.note(kind::KERNEL, 10, 1, 1);
    program.note(kind::KERNEL, 20, 7, 1);
    program.note(kind::STREAM_WAIT, 0, 1, 0);
    assert_eq!(program.launchers(&kernel(1), None, false), [20, 10]);
    program.note(kind::KERNEL, 30, 1, 1);
    assert_eq!(program.launchers(&kernel(1), None, false), [30, 20]);
    program.note(kind::CONTEXT_WAIT, 0, 0, 0);
    program.note(kind::KERNEL, 40, 1, 1);
    assert_eq!(program.launchers(&kernel(1), None, false), [40]);
    let ended = Kernel { may_have_ended: true, ..kernel(1) };
    assert_eq!(program.launchers(&ended, None, false), [40, 30, 20, 10]);
}

#[test]
fn a_captured_kernel_is_launched_by_a_later_graph() {
    let mut program = Program::new();
    program.note(kind::GRAPH, 10, 7, 0);
    program.note(kind::CAPTURE, 20, 7, 1);
    program.note(kind::GRAPH, 30, 7, 0);
    let origins = program.origins(&kernel(1), None, false);
    assert!(origins.is_in_graph);
    assert_eq!([callers(&origins.launches), callers(&origins.captures)], [[30], [20]]);
}

#[test]
fn a_stack_that_has_been_written_over_is_not_read() {
    let mut program = Program::new();
    program.note(kind::KERNEL, 10, 1, 1);
    program.words += WORDS - 4;
    program.note(kind::KERNEL, 20, 1, 2);
    assert_eq!(program.launchers(&kernel(1), None, false), []);
    assert_eq!(program.launchers(&kernel(2), None, false), [20]);
}
