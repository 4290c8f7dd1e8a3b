//! Names the variable, or the part of one, that a GPU's address belongs to.

use wb_engine::{Engine, Selection};
use wb_symbols::{Type, TypeKind, Variable};
use wb_target::{Address, AddressSpace, Machine};

const MAX_FRAMES: usize = 32;

pub struct Namer<'a> {
    engine: &'a Engine,
    selection: Selection,
}

impl<'a> Namer<'a> {
    pub fn new(engine: &'a Engine, selection: Selection) -> Self {
        Self { engine, selection }
    }

    /// The variable that holds an address, and where it starts.
    fn holder(&self, address: Address) -> Option<(Variable, u64)> {
        let view = self.engine.view(self.selection).ok()?;
        let program = &view.inferior.program;
        let mut candidates = Vec::new();
        if address.space == AddressSpace::Global {
            let symbol = program.symbol_at(address.offset)?;
            candidates
                .extend(program.find_variables(&symbol.name()).into_iter().map(|it| (it, None)));
        }
        for frame in self.engine.backtrace(self.selection).take(MAX_FRAMES) {
            let variables = frame.locals().into_iter().chain(frame.arguments());
            candidates.extend(variables.map(|variable| (variable, Some(frame.clone()))));
        }
        let holders = candidates.into_iter().filter_map(|(variable, frame)| {
            let start = variable.location(program, frame.as_ref(), &view).ok()?.address()?;
            let start = view.apertures().map_or(start, |apertures| apertures.resolve(start));
            let offset = address.offset.checked_sub(start.offset)?;
            // An `extern __shared__` array has no length.
            let ty = variable.ty();
            let is_open = start.space == AddressSpace::Local && ty.size() == 0;
            let holds = start.space == address.space && (offset < ty.size() || is_open);
            holds.then_some((variable, start.offset))
        });
        holders.min_by_key(|(variable, _)| variable.ty().size() == 0)
    }

    pub fn variable(&self, address: Address) -> Option<String> {
        self.holder(address).map(|(variable, _)| variable.name())
    }

    /// Such as `tile[3][0]`, counted from the variable that holds the offset `within`.
    pub fn element(&self, address: Address, within: u64) -> Option<String> {
        let (variable, start) = self.holder(Address::new(address.space, within))?;
        let offset = address.offset.wrapping_sub(start) as i64;
        let is_array = matches!(variable.ty().bare_kind(), TypeKind::Array { .. });
        if !is_array && !(0..variable.ty().size() as i64).contains(&offset) {
            return None;
        }
        Some(variable.name() + &path_to(&variable.ty(), offset))
    }
}

fn path_to(ty: &Type, offset: i64) -> String {
    if let TypeKind::Array { element, first, .. } = ty.bare_kind() {
        let size = element.size().max(1) as i64;
        let index = offset.div_euclid(size) + first;
        return format!("[{index}]{}", path_to(element, offset.rem_euclid(size)));
    }
    for field in ty.fields().iter().filter(|field| !field.is_static) {
        let within = offset - (field.bit_offset / 8) as i64;
        if (0..field.ty.size() as i64).contains(&within) {
            // HIP's vector types hide their components in bases and unions.
            if field.name.is_empty() {
                return String::new();
            }
            return format!(".{}{}", field.name, path_to(&field.ty, within));
        }
    }
    String::new()
}
