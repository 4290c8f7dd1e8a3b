//! Members and base classes, and what the virtual table says of an object's real type.

use wb_symbols::names::{base_name, split_name};
use wb_symbols::{
    Absence, Base, Domain, Entity, Field, Function, Location, Method, Spelling, Type, TypeKind,
};
use wb_target::Address;

use crate::builtin::Classify;
use crate::parse::name::has_parameters;
use crate::syntax::MemberName;
use crate::value::resolve_generic;
use crate::{Context, Result, Value};

/// A class has at most this many base class subobjects, counted along every path.
pub(crate) const MAX_SUBOBJECTS: usize = 4096;

/// A class, or one of its bases and the way to it.
#[derive(Clone)]
pub(crate) struct Subobject {
    pub ty: Type,
    pub path: Vec<Base>,
}

impl Subobject {
    /// The same for all the paths that lead to one virtual base.
    fn identity(&self) -> (bool, Vec<Option<&str>>) {
        let shared = self.path.iter().rposition(|base| base.is_virtual);
        (
            shared.is_some(),
            self.path[shared.unwrap_or(0)..].iter().map(|base| base.ty.bare().name()).collect(),
        )
    }

    pub fn within(&self, object: &Value, cx: &dyn Context) -> Result<Value> {
        self.path.iter().try_fold(object.clone(), |derived, base| base_value(&derived, base, cx))
    }

    /// The offset in bytes, unless the path goes through a virtual base.
    pub fn fixed_offset(&self) -> Option<u64> {
        self.path
            .iter()
            .try_fold(0u64, |sum, base| (!base.is_virtual).then(|| sum.wrapping_add(base.offset)))
    }
}

pub(crate) fn base_value(derived: &Value, base: &Base, cx: &dyn Context) -> Result<Value> {
    base.ty.complete_from(cx.program());
    if !base.is_virtual || cx.is_dry_run() {
        return Ok(derived.part(base.ty.clone(), base.offset.wrapping_mul(8), None));
    }
    let Some(object) = derived.address() else {
        return Ok(Value::absent(
            base.ty.clone(),
            Absence::because("a virtual base of an object that is not in memory"),
        ));
    };
    let address = base.address_in(object, cx.machine())?;
    Ok(
        match address
            .offset
            .checked_sub(object.offset)
            .filter(|offset| offset.saturating_add(base.ty.size()) <= derived.ty().size())
        {
            Some(offset) => derived.part(base.ty.clone(), offset * 8, None),
            None => Value::at(base.ty.clone(), address),
        },
    )
}

/// The distinct subobjects for which `wanted` holds, leaving out those that another one hides.
pub(crate) fn subobjects(class: &Type, wanted: &dyn Fn(&Type) -> bool) -> Vec<Subobject> {
    let mut found: Vec<Subobject> = Vec::new();
    let mut pending = vec![Subobject { ty: class.clone(), path: Vec::new() }];
    for _ in 0..MAX_SUBOBJECTS {
        let Some(next) = pending.pop() else { break };
        if !wanted(&next.ty) {
            let below = |base: &Base| Subobject {
                ty: base.ty.clone(),
                path: [&next.path[..], std::slice::from_ref(base)].concat(),
            };
            pending.extend(
                next.ty
                    .bases()
                    .iter()
                    .rev()
                    .map(below)
                    .filter(|base| base.path.len() < wb_symbols::MAX_TYPE_DEPTH),
            );
        } else if found.iter().all(|other| other.identity() != next.identity()) {
            found.push(next);
        }
    }
    let all = found.clone();
    let derives = |derived: &Type, base: &Type| {
        derived.bases().iter().any(|direct| base_path(&direct.ty, base).is_some())
    };
    found.retain(|own| {
        !own.identity().0
            || !all.iter().any(|other| !other.ty.is_same(&own.ty) && derives(&other.ty, &own.ty))
    });
    found
}

/// The way from `class` to `base`, which is empty if they are the same.
pub(crate) fn base_path(class: &Type, base: &Type) -> Option<Subobject> {
    subobjects(class, &|ty| ty.is_same(base)).into_iter().next()
}

/// The same, but it is an error if there are several.
pub(crate) fn unique_base(class: &Type, base: &Type) -> Result<Option<Subobject>> {
    let mut found = subobjects(class, &|ty| ty.is_same(base));
    if found.len() > 1 {
        bail!("base class '{}' is ambiguous in type '{}'", class_name(base), class_name(class));
    }
    Ok(found.pop())
}

pub(crate) fn class_name(ty: &Type) -> &str {
    ty.bare().name().unwrap_or("{...}")
}

pub(crate) fn constructor_name(class_name: &str) -> &str {
    base_name(split_name(class_name).components.last().copied().unwrap_or_default())
}

pub(crate) fn base_named(class: &Type, name: &str) -> Option<Type> {
    let named = |ty: &Type| {
        split_name(class_name(ty)).components.last() == Some(&name)
            || constructor_name(class_name(ty)) == name
    };
    subobjects(class, &named).pop().map(|found| found.ty)
}

/// A field of the class itself, or of its anonymous structs and unions, with its offset in the
/// class.
pub(crate) fn own_field(class: &Type, name: &str) -> Option<Field> {
    fn search(class: &Type, name: &str, depth: usize) -> Option<Field> {
        class.fields().iter().find_map(|field| match field.name.as_str() {
            "" if depth < 64 => {
                let inner = search(&field.ty, name, depth + 1)?;
                Some(Field { bit_offset: field.bit_offset.wrapping_add(inner.bit_offset), ..inner })
            }
            own => (own == name).then(|| field.clone()),
        })
    }
    search(class, name, 0)
}

pub(crate) fn own_methods(class: &Type, name: &str) -> Vec<Method> {
    class.methods(|own| own == name || base_name(own) == name)
}

/// The subobjects that declare a field or method of this name.
pub(crate) fn declarers(class: &Type, name: &str) -> Vec<Subobject> {
    subobjects(class, &|ty| own_field(ty, name).is_some() || !own_methods(ty, name).is_empty())
}

pub(crate) fn has_member(class: &Type, name: &str) -> bool {
    !declarers(class, name).is_empty()
}

/// A type, enumerator or template argument that is named inside a class or enum.
pub(crate) fn nested_entity(
    outer: &Type,
    name: &str,
    program: &wb_symbols::Program,
) -> Option<Entity> {
    let enumerator = |ty: &Type, scoped_too: bool| match ty.bare_kind() {
        TypeKind::Enum(enumeration) if scoped_too || !enumeration.scoped => {
            let (_, value) = enumeration.enumerators.iter().find(|(own, _)| own == name)?;
            Some(Entity::Constant(ty.bare().clone(), value.to_le_bytes().to_vec()))
        }
        _ => None,
    };
    let own = |class: &Type| {
        let nested =
            class.nested_types(|own| own == name).pop().map(|nested| Entity::Type(nested.ty));
        let argument = || {
            let found = class.template_arguments().into_iter().find(|it| it.name == name)?;
            match (found.address(program), found.value) {
                (Some(variable), _) => Some(Entity::Variable(variable)),
                (None, None) => Some(Entity::Type(found.ty)),
                (None, Some(bytes)) => {
                    (!bytes.is_empty()).then_some(Entity::Constant(found.ty, bytes))
                }
            }
        };
        nested
            .or_else(|| class.nested_enums().iter().find_map(|ty| enumerator(ty, false)))
            .or_else(argument)
    };
    enumerator(outer, true)
        .or_else(|| own(&subobjects(outer, &|class| own(class).is_some()).first()?.ty))
}

pub(crate) fn field_value(object: &Value, field: &Field, cx: &dyn Context) -> Result<Value> {
    if field.is_static {
        return static_value(object.ty(), field, cx);
    }
    field.ty.complete_from(cx.program());
    let part = object.part(field.ty.clone(), field.bit_offset, field.bit_size);
    if !field.ty.has_descriptor() {
        return Ok(part);
    }
    let copy = match part.location() {
        Some(_) => None,
        None => Some(Location::value(object.bytes(cx)?).plus_bits(field.bit_offset)),
    };
    part.through_descriptor(copy, cx.frame().as_ref(), cx)
}

pub(crate) fn static_value(class: &Type, field: &Field, cx: &dyn Context) -> Result<Value> {
    let name = format!("::{}::{}", class_name(class), field.name);
    let scope = cx.scope();
    if let Some(Entity::Variable(variable)) = scope.global(&name, Domain::Ordinary) {
        return super::variable_value(&variable, cx);
    }
    if let Some(bytes) = &field.constant {
        return Ok(Value::from_bytes(field.ty.clone(), bytes.clone()));
    }
    Ok(match scope.symbol(&name[2..]) {
        Some(Entity::Symbol(module, symbol)) => {
            super::symbol_value(&module, &symbol, cx)?.with_type(field.ty.clone())
        }
        _ => Value::absent(field.ty.clone(), Absence::OptimizedOut),
    })
}

/// The one subobject that declares `name`.
pub(crate) fn declarer(class: &Type, name: &str) -> Result<Option<Subobject>> {
    let mut found = declarers(class, name);
    let is_instance_field =
        |found: &Subobject| own_field(&found.ty, name).is_some_and(|field| !field.is_static);
    if found.len() > 1 && found.iter().all(is_instance_field) {
        let candidate = |found: &Subobject| {
            let ty = own_field(&found.ty, name)
                .map(|field| Spelling::new(true).name(&field.ty))
                .unwrap_or_default();
            let path: Vec<&str> = [class]
                .into_iter()
                .chain(found.path.iter().map(|base| &base.ty))
                .map(class_name)
                .collect();
            format!("\n  '{ty} {}::{name}' ({})", class_name(&found.ty), path.join(" -> "))
        };
        let candidates: String = found.iter().map(candidate).collect();
        bail!(
            "Request for member '{name}' is ambiguous in type '{}'. Candidates are:{candidates}",
            class_name(class)
        );
    }
    found.truncate(1);
    Ok(found.pop())
}

/// A member of a struct or class, which may be inherited.
pub fn member(object: &Value, name: &str, cx: &dyn Context) -> Result<Value> {
    named_member(object, &MemberName { class: None, name: name.to_owned(), parameters: None }, cx)
}

/// The part of `object` that a qualified member name says to look in.
pub(crate) fn qualified_part(
    object: &Value,
    member: &MemberName,
    cx: &dyn Context,
) -> Result<Value> {
    let Some(class) = &member.class else { return Ok(object.clone()) };
    match unique_base(object.ty(), class)? {
        Some(base) => base.within(object, cx),
        None => {
            bail!("Type {} has no component named {}.", class_name(object.ty()), class_name(class))
        }
    }
}

pub(crate) fn named_member(object: &Value, member: &MemberName, cx: &dyn Context) -> Result<Value> {
    object.ty().complete_from(cx.program());
    let object = qualified_part(object, member, cx)?;
    let name = &member.name;
    let Some(declarer) = declarer(object.ty(), name)? else {
        match subobjects(object.ty(), &|ty| class_name(ty) == name).first() {
            Some(base) => return base.within(&object, cx),
            None => {
                bail!(
                    "There is no member{} named {name}.",
                    if has_methods(object.ty()) { " or method" } else { "" }
                )
            }
        }
    };
    match own_field(&declarer.ty, name) {
        Some(field) if field.is_static => static_value(&declarer.ty, &field, cx),
        Some(field) => field_value(&declarer.within(&object, cx)?, &field, cx),
        None => method_value(&declarer.ty, &single_method(&declarer.ty, member)?, cx),
    }
}

fn has_methods(class: &Type) -> bool {
    !class.methods(|_| true).is_empty()
}

pub(crate) fn selected_methods(class: &Type, member: &MemberName) -> Vec<Method> {
    let mut methods = own_methods(class, &member.name);
    methods.retain(|method| {
        member.parameters.as_ref().is_none_or(|wanted| has_parameters(&method.signature, wanted))
    });
    methods
}

pub(crate) fn single_method(class: &Type, member: &MemberName) -> Result<Method> {
    let mut methods = selected_methods(class, member);
    if methods.iter().any(|method| !method.artificial) {
        methods.retain(|method| !method.artificial);
    }
    match (methods.pop(), methods.is_empty()) {
        (Some(method), true) => Ok(method),
        (None, _) => bail!("no member function matches that type instantiation"),
        _ => bail!("non-unique member `{}' requires type instantiation", member.name),
    }
}

/// Where a method's code is, if the compiler made any.
pub(crate) fn method_address(class: &Type, method: &Method, cx: &dyn Context) -> Option<u64> {
    // A constructor is declared under a name that none of its variants has.
    let name =
        format!("{}::{}{}", class_name(class), method.name, method.signature.written_parameters());
    let signature = method.linkage_name.as_deref().and_then(wb_symbols::names::demangle);
    let by_symbol = method.linkage_name.as_deref().and_then(|name| cx.scope().linked_symbol(name));
    by_symbol.map(|symbol| symbol.address).or_else(|| {
        let functions = cx.program().find_functions(&signature.unwrap_or(name), true);
        let by_name =
            functions.iter().filter(|function| !function.is_inlined()).map(Function::entry).max();
        by_name.or_else(|| Some(method.definition(cx.program())?.entry()))
    })
}

pub(crate) fn method_value(class: &Type, method: &Method, cx: &dyn Context) -> Result<Value> {
    let ty = Type::function(method.signature.clone());
    match method_address(class, method, cx) {
        Some(address) => Ok(Value::at(ty, Address::global(address))),
        None if cx.is_dry_run() => Ok(Value::at(ty, Address::global(0))),
        None => bail!("Cannot take address of method {}.", method.name),
    }
}

/// The functions that `Class::method` names.
pub(crate) fn method_functions(member: &MemberName, cx: &dyn Context) -> Vec<Function> {
    let Some(class) = member.class.as_ref().and_then(|class| declarers(class, &member.name).pop())
    else {
        return Vec::new();
    };
    let addresses = selected_methods(&class.ty, member)
        .into_iter()
        .filter_map(|method| method_address(&class.ty, &method, cx));
    addresses.filter_map(|address| cx.program().outer_function_at(address)).collect()
}

/// The address that an object's pointer to its virtual table holds.
pub(crate) fn virtual_table(object: &Value, cx: &dyn Context) -> Result<Address> {
    let pointer = object.part(crate::Builtin::UnsignedLong.ty(), 0, None);
    Ok(resolve_generic(Address::global(pointer.raw_number(cx)? as u64), cx))
}

/// The whole object that `object` is a part of, as its virtual table tells.
pub fn dynamic_value(object: &Value, cx: &dyn Context) -> Option<Value> {
    let address = object.address()?;
    if !object.ty().is_record() || !object.ty().is_dynamic_class() {
        return None;
    }
    let table = virtual_table(&Value::at(object.ty().clone(), address), cx).ok()?;
    let name = cx.program().symbol_at(table.offset.wrapping_sub(1))?.name();
    let name = name.strip_prefix("vtable for ")?;
    let Entity::Type(ty) =
        cx.scope().global(&format!("::{}", name.split('@').next()?), Domain::Tag)?
    else {
        return None;
    };
    let to_top = cx.machine().read_u64(table.plus(16u64.wrapping_neg())).ok()?;
    Some(Value::at(ty.qualified(object.ty().qualifiers()), address.plus(to_top)))
}
