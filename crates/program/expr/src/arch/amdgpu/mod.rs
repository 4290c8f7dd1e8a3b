pub(super) mod call;
mod results;

use wb_symbols::{Frame, Function, Location, Type};
use wb_target::amdgpu::{self, Register};
use wb_target::{Machine, RegisterId, RegisterInfo};

use super::Processor;
use crate::Context;

pub(super) struct Amdgpu;

impl Processor for Amdgpu {
    fn standard_register(&self, name: &str) -> Option<&'static str> {
        match name {
            "sp" => Some("s32"),
            "fp" => Some("s33"),
            _ => None,
        }
    }

    fn all_registers(&self) -> Vec<RegisterInfo> {
        amdgpu::registers(64, 106, 256, 256)
    }

    fn is_shared_by_lanes(&self, register: RegisterId) -> bool {
        matches!(amdgpu::classify(register), Register::Scalar(_))
    }

    /// The lanes of a wave share one pc.
    fn is_lane_inactive(&self, frame: &Frame, machine: &dyn Machine) -> bool {
        let size = machine.wave_size() as usize / 8;
        let in_frame = frame.register(amdgpu::EXEC).read_number(machine, size).ok();
        let active = in_frame.or_else(|| machine.read_register_u64(amdgpu::EXEC).ok());
        active.is_some_and(|active| active >> machine.lane() & 1 == 0)
    }

    fn result_location(&self, ty: &Type, cx: &dyn Context) -> Option<Location> {
        let lane = cx.machine().lane();
        if cx.frame().is_some_and(|it| it.function().is_some_and(Function::is_from_gcc)) {
            results::gcc_result_location(ty, lane)
        } else {
            results::result_location(ty, lane)
        }
    }
}
