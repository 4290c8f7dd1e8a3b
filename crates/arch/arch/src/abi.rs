//! How the host's functions are called.

use wb_target::{Arch, Machine, RegisterId, RegisterInfo, TargetResult};

pub const HOST: &dyn Abi = &crate::x86::SystemV;

pub trait Abi {
    fn arch(&self) -> Arch;
    /// As `info files` names it.
    fn file_format(&self) -> &'static str;
    /// The registers that are listed when there is no thread to ask.
    fn registers(&self) -> Vec<RegisterInfo>;
    /// Those that frames are unwound from.
    fn general_registers(&self) -> Vec<RegisterId>;

    fn stack_pointer(&self) -> RegisterId;
    fn frame_pointer(&self) -> RegisterId;
    /// It holds the address of the thread's control block, which is its `pthread_t`.
    fn thread_pointer(&self) -> RegisterId;
    /// Those of the first integer or pointer arguments.
    fn argument_registers(&self) -> [RegisterId; 6];
    fn result_register(&self) -> RegisterId;

    /// Where the frame pointer would point in a frame with this canonical frame address.
    fn frame_base(&self, cfa: u64) -> u64;
    /// For a thread at a function's first instruction.
    fn return_address(&self, thread: &dyn Machine) -> TargetResult<u64>;
    /// Where the call before a return address went, if its instruction says so. Other bytes may
    /// look like one.
    fn call_target(&self, thread: &dyn Machine, return_address: u64) -> Option<u64>;
    /// For a thread at the first instruction of `longjmp`.
    fn long_jump_target(&self, thread: &dyn Machine) -> TargetResult<u64>;
    /// An aligned stack pointer for a call, with `room` unused bytes from there up.
    fn free_stack(&self, thread: &dyn Machine, room: u64) -> TargetResult<u64>;
    /// Leaves the thread as if it had just called `entry`. The arguments are in place already.
    fn enter_call(
        &self,
        thread: &dyn Machine,
        entry: u64,
        stack_pointer: u64,
        return_address: u64,
    ) -> TargetResult<()>;

    /// For a thread at a function's first instruction.
    fn argument(&self, thread: &dyn Machine, index: usize) -> TargetResult<u64> {
        thread.read_register_u64(self.argument_registers()[index])
    }

    /// For a thread that has just returned.
    fn result(&self, thread: &dyn Machine) -> TargetResult<u64> {
        thread.read_register_u64(self.result_register())
    }
}
