//! Tells whether a `;` is inside a Scripting block, from the words before it alone.
//!
//! BEGIN, DECLARE, CASE and END count only where a statement can start, so a column named `end`
//! or a CASE expression changes nothing. IF and the loops are not counted, as they always end in
//! their own word. So a block that lacks an END IF still ends where the user meant it to.

#[derive(Debug, Default)]
pub struct Nesting {
    open: Vec<Open>,
    place: Place,
    parentheses: usize,
}

#[derive(Debug, PartialEq)]
enum Open {
    Declarations,
    /// A block or a CASE statement, either of which a bare END closes.
    Body,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    /// In a statement that runs to its `;`.
    Plain,
    AfterBegin,
    /// After `BEGIN WORK` or the like, where `:=` would show the word to be a variable.
    AfterBeginWord,
    AfterEnd,
    /// Before THEN, DO or LOOP, within so many CASE expressions.
    Condition(usize),
    /// After CREATE or ALTER, before the kind of object.
    Verb,
    /// Before the AS of a task's or a procedure's body.
    Header,
    HeaderAfterExecute,
}

impl Nesting {
    /// Reads an unquoted word in capitals, or the first character of any other token but `;`.
    pub fn read(&mut self, token: &str) {
        use Place::*;
        match token {
            "(" => self.parentheses += 1,
            ")" => self.parentheses = self.parentheses.saturating_sub(1),
            _ => {}
        }
        self.place = match (self.place, token) {
            (Start, _) => self.start(token),
            (AfterBegin, "TRANSACTION" | "WORK" | "NAME") => AfterBeginWord,
            (AfterBegin, _) | (AfterBeginWord, ":") => {
                self.open.pop_if(|open| *open == Open::Declarations);
                self.open.push(Open::Body);
                self.start(token)
            }
            (AfterEnd, "IF" | "FOR" | "LOOP" | "WHILE" | "REPEAT") => Plain,
            (AfterEnd, _) => {
                self.open.pop();
                Plain
            }
            (Plain | AfterBeginWord, _) => Plain,
            (place, _) if self.parentheses > 0 => place,
            (Condition(0), "THEN" | "DO" | "LOOP") | (Header, "AS") => Start,
            (Condition(cases), "CASE") => Condition(cases + 1),
            (Condition(cases), "END") => Condition(cases.saturating_sub(1)),
            (Condition(cases), _) => Condition(cases),
            (Verb, "OR" | "REPLACE" | "ALTER" | "SECURE" | "TEMP" | "TEMPORARY") => Verb,
            (Header, "EXECUTE") => HeaderAfterExecute,
            (Verb, "TASK" | "PROCEDURE") | (Header | HeaderAfterExecute, _) => Header,
            (Verb, _) => Plain,
        };
    }

    fn start(&mut self, token: &str) -> Place {
        match token {
            "BEGIN" => Place::AfterBegin,
            "DECLARE" => {
                self.open.push(Open::Declarations);
                Place::Plain
            }
            "CREATE" | "ALTER" => Place::Verb,
            _ if self.open.is_empty() => Place::Plain,
            "CASE" => {
                self.open.push(Open::Body);
                Place::Condition(0)
            }
            "IF" | "ELSEIF" | "WHEN" | "FOR" | "WHILE" => Place::Condition(0),
            "ELSE" | "EXCEPTION" | "LOOP" | "REPEAT" => Place::Start,
            "END" => Place::AfterEnd,
            _ => Place::Plain,
        }
    }

    /// Reads a `;`, and tells whether it ends the outermost statement.
    pub fn semicolon(&mut self) -> bool {
        if self.place == Place::AfterEnd {
            self.open.pop();
        }
        (self.place, self.parentheses) = (Place::Start, 0);
        self.open.is_empty()
    }
}
