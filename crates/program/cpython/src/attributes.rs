//! Attributes, as far as they are stored and not computed.

use crate::objects::type_field;
use crate::{Contents, Error, Object, Python, Result};

const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;

fn find(pairs: Vec<(String, Object)>, name: &str) -> Option<Object> {
    pairs.into_iter().find(|(own, _)| own == name).map(|(_, value)| value)
}

impl Python<'_> {
    /// What the object's `__dict__` has.
    pub(crate) fn own_attributes(&self, object: Object) -> Result<Vec<(String, Object)>> {
        let ty = self.type_of(object)?;
        let flags = self.field(ty, type_field::FLAGS)?;
        let minor = self.layout.minor;
        if minor == 10 || flags & MANAGED_DICT == 0 {
            let offset = self.field(ty, type_field::DICT_OFFSET)?;
            let dict = if offset as i64 > 0 { self.word(object.0, offset)? } else { 0 };
            return self.names_in(dict);
        }
        // The dictionary is made only when it is asked for. Until then there are just values.
        let before = |distance| self.word(object.0.wrapping_sub(distance), 0);
        let dict = before(if self.layout.is_free_threaded { 8 } else { 24 })?;
        let values = match minor {
            11 if dict == 0 => before(32)?,
            12 if dict & 1 == 1 => dict.wrapping_add(1),
            13.. if dict == 0 && flags & INLINE_VALUES != 0 => {
                object.0.wrapping_add(self.field(ty, type_field::BASIC_SIZE)?)
            }
            _ => return self.names_in(dict),
        };
        if values == 0 {
            return Ok(Vec::new());
        }
        let shared_keys = match minor {
            11 => 856,
            12..=14 => 864,
            _ => 872,
        };
        self.named(self.shared_items(self.field(ty, shared_keys)?, values)?)
    }

    /// What a class and its bases define, the nearest first.
    fn class_attributes(&self, ty: Object) -> Result<Vec<(String, Object)>> {
        let mut all = Vec::new();
        for class in self.tuple_items(Object(self.field(ty, type_field::MRO)?), u64::MAX)? {
            all.extend(self.names_in(self.field(class, type_field::DICT)?)?);
        }
        Ok(all)
    }

    /// The value of one of `__slots__`.
    fn slot(&self, object: Object, descriptor: Object) -> Result<Option<Object>> {
        const HOLDS_OBJECT: [u64; 2] = [6, 16];
        let member = self.field(descriptor, 24)?;
        if !HOLDS_OBJECT.contains(&self.number(member, 8, 4)?) {
            return Ok(None);
        }
        Ok(Object::at(self.word(object.0, self.word(member, 16)?)?))
    }

    /// What the object has in its `__slots__`, and then in its `__dict__`.
    pub(crate) fn stored_attributes(&self, object: Object) -> Result<Vec<(String, Object)>> {
        let mut stored = Vec::new();
        let classes = Object(self.field(self.type_of(object)?, type_field::MRO)?);
        for class in self.tuple_items(classes, u64::MAX)?.into_iter().rev() {
            let defined = self.names_in(self.field(class, type_field::DICT)?)?;
            if defined.iter().all(|(name, _)| name != "__slots__") {
                continue;
            }
            for (name, descriptor) in defined {
                if self.type_name(descriptor)? == "member_descriptor" {
                    stored.extend(self.slot(object, descriptor)?.map(|value| (name, value)));
                }
            }
        }
        stored.extend(self.own_attributes(object)?);
        Ok(stored)
    }

    /// An error if the class has a method such as `__getitem__` written in Python, since what that
    /// gives need not be what is stored.
    pub fn require_built_in(&self, object: Object, method: &str) -> Result<()> {
        let Some(own) = find(self.class_attributes(self.type_of(object)?)?, method) else {
            return Ok(());
        };
        if self.type_name(own)? != "function" {
            return Ok(());
        }
        Err(Error::Unavailable(format!(
            "'{}' has its own {method}, and no Python code is run. Print the whole object to see \
             what it stores.",
            self.type_name(object)?
        )))
    }

    pub fn attribute(&self, object: Object, name: &str) -> Result<Object> {
        let computed = || {
            Error::Unavailable(format!(
                "'{name}' is computed, and no Python code is run to find it."
            ))
        };
        let is_type = matches!(self.contents(object)?, Contents::Type);
        let ty = if is_type { object } else { self.type_of(object)? };
        let class = self.class_attributes(ty)?;
        let has_hook = |hook| find(class.clone(), hook).is_some();
        let inherited = find(class.clone(), name);
        // From 3.12 on, the built-in types keep their descriptors elsewhere.
        if name == "args"
            && inherited
                .is_none_or(|it| self.type_name(it).is_ok_and(|it| it == "getset_descriptor"))
            && let Some(arguments) = self.exception_arguments(object)?
        {
            return Ok(arguments);
        }
        let mut is_computed = false;
        if let Some(inherited) = inherited
            && !is_type
        {
            let kind = self.type_name(inherited)?;
            if kind == "member_descriptor" {
                let unset = || Error::Unavailable(format!("'{name}' has no stored value."));
                return self.slot(object, inherited)?.ok_or_else(unset);
            }
            if let Some(value) = self.tuple_field(object, inherited)? {
                return Ok(value);
            }
            let methods = self.class_attributes(self.type_of(inherited)?)?;
            let has = |method| methods.iter().any(|(own, _)| own == method);
            if matches!(kind.as_str(), "property" | "getset_descriptor") || has("__set__") {
                return Err(computed());
            }
            is_computed = kind != "function" && has("__get__");
        }
        let own = if is_type { Vec::new() } else { self.own_attributes(object)? };
        if let Some(value) = find(own.clone(), name) {
            return Ok(value);
        }
        if let Some(inherited) = inherited {
            return if is_computed { Err(computed()) } else { Ok(inherited) };
        }
        if !has_hook("__getattr__") {
            let ty = self.name_of_type(ty)?;
            return Err(Error::Unavailable(format!("'{ty}' has no stored attribute '{name}'.")));
        }
        // PyTorch's modules keep their parts apart.
        for table in ["_parameters", "_buffers", "_modules"] {
            let table = find(own.clone(), table).map_or(0, |it| it.0);
            if let Some(value) = find(self.names_in(table)?, name) {
                return Ok(value);
            }
        }
        Err(computed())
    }
}
