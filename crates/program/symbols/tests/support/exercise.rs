//! Asks a file, however broken, every kind of question. The property tests and the fuzz targets
//! share it.

use wb_symbols::{Category, Domain, Entity, Module, Program, Stack, Type};
use wb_target::{Address, Arch, Machine, RegisterId, RegisterInfo, TargetResult};

/// A thread at `pc`, whose registers and memory hold a pattern.
struct Anywhere {
    arch: Arch,
    pc: u64,
}

impl Machine for Anywhere {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        buffer.fill(address.offset as u8);
        Ok(())
    }

    fn write_memory(&self, _: Address, _: &[u8]) -> TargetResult<()> {
        Ok(())
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        let value = if register == self.arch.pc_register() { self.pc } else { 0x1000 };
        Ok(value.to_le_bytes().repeat(if register.0 > 1500 { 32 } else { 1 }))
    }

    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        Ok(())
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        Vec::new()
    }

    fn wave_size(&self) -> u32 {
        if self.arch.is_gpu() { 64 } else { 1 }
    }
}

fn look_into(ty: &Type) -> usize {
    let members = ty.fields().len()
        + ty.bases().len()
        + ty.methods(|_| true).len()
        + ty.template_arguments().len();
    format!("{ty:?} {} {} {}", ty.size(), ty.alignment(), ty.is_passed_by_reference()).len()
        + members
}

/// Returns how many answers there were, which is none for a file that is refused.
pub fn exercise(image: &[u8]) -> usize {
    let Ok(module) = Module::from_bytes("damaged", image.to_vec()) else { return 0 };
    let mut program = Program::default();
    program.add(module.clone(), 0x10_0000);
    let mut answers = module.symbols().count() + module.device_modules().len();
    for category in
        [Category::Functions, Category::Variables, Category::Types, Category::Enumerators]
    {
        answers += program
            .declarations(category, &|_| true)
            .iter()
            .take(64)
            .map(|found| look_into(&found.ty))
            .sum::<usize>();
    }
    for file in program.modules()[0].source_files().iter().take(2) {
        answers += (1..30)
            .step_by(7)
            .map(|line| program.resolve_line(file.name(), line).locations.len())
            .sum::<usize>();
    }
    let names = program.complete("", &[Category::Functions], 24);
    for function in names.iter().flat_map(|name| program.find_functions(name, false)).take(24) {
        let machine = Anywhere { arch: module.arch(), pc: function.breakpoint_location().address };
        let Ok(mut stack) = Stack::new(&program, &machine, 0, true) else { continue };
        answers += usize::from(stack.frame(3, &machine).is_some());
        let Some(frame) = stack.frame(0, &machine) else { continue };
        answers += usize::from(matches!(
            frame.scope().global("origin", Domain::Ordinary),
            Some(Entity::Variable(_))
        ));
        for variable in frame.scope().variables() {
            let location = variable.location(&program, Some(frame), &machine);
            answers += usize::from(
                location.is_ok_and(|location| location.read_number(&machine, 4).is_ok()),
            );
            answers += usize::from(variable.formula_at(&program, machine.pc).is_some());
            answers += look_into(&variable.ty().resolve_lengths(wb_symbols::RunTime {
                program: frame.program(),
                frame: Some(frame),
                machine: &machine,
            })) + variable.describe_location(&program).len();
        }
    }
    answers
}
