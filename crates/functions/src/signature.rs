//! The tables of functions. An entry's parameter list is both its line in the manual and the rule
//! for how many arguments it takes.

use snowmelt_types::{Error, ErrorKind, Result};

pub struct Function<Builder> {
    /// The name, then its aliases.
    pub names: &'static [&'static str],
    /// Such as `text, start [, length]`. A closing `...` allows any number more, and ` | ` parts
    /// the lists of a function that has several forms.
    pub parameters: &'static str,
    pub build: Builder,
}

impl<Builder> Function<Builder> {
    pub const fn new(
        names: &'static [&'static str],
        parameters: &'static str,
        build: Builder,
    ) -> Self {
        Self { names, parameters, build }
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// Each form, as it is called.
    pub fn forms(&self) -> impl Iterator<Item = String> {
        self.parameters.split(" | ").map(|form| format!("{}({form})", self.name()))
    }

    pub fn check_count(&self, given: usize) -> Result<()> {
        let count = |list: &str| list.split(',').filter(|one| !one.trim().is_empty()).count();
        let is_short = |form: &str| given < count(form.split('[').next().unwrap_or_default());
        let fits = |form: &str| !is_short(form) && (given <= count(form) || form.contains("..."));
        let (problem, code) = match self.parameters.split(" | ") {
            forms if forms.clone().any(fits) => return Ok(()),
            forms if forms.clone().any(is_short) => ("Not enough", "000938"),
            _ => ("Too many", "000939"),
        };
        let forms = self.forms().collect::<Vec<_>>().join(" or ");
        Err(Error::invalid(format!("{problem} arguments for {forms}: got {given}"))
            .with_code(code, "22023"))
    }

    pub fn position_of(&self, parameter: &str) -> Option<usize> {
        self.parameters.split(',').position(|one| one.trim_matches([' ', '[', ']']) == parameter)
    }
}

pub fn unknown_function(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("Unknown function {name}")).with_code("002140", "42601")
}

/// Those of every scalar function and every aggregate, with their aliases.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let scalars = crate::scalar::TOPICS.iter().flat_map(|(_, all)| *all).flat_map(|it| it.names);
    let aggregates = crate::aggregate::TOPICS.iter().flat_map(|(_, all)| *all);
    scalars.chain(aggregates.flat_map(|it| it.names)).copied()
}
