//! Plays the model in each tutorial. The agent makes one kind of mistake, until an editor adds the rule against it.

use regex::Regex;
use serde_json::json;

use super::{Reply, Request, calls, says};

pub(crate) const INSTRUCTIONS: &str = "Put each conversion into units.py.\n";
/// Each unit has its length in metres.
pub(crate) const LENGTHS: [(&str, f64); 20] = [
    ("inches", 0.0254),
    ("feet", 0.3048),
    ("yards", 0.9144),
    ("miles", 1609.344),
    ("fathoms", 1.8288),
    ("furlongs", 201.168),
    ("chains", 20.1168),
    ("rods", 5.0292),
    ("links", 0.201168),
    ("hands", 0.1016),
    ("leagues", 4828.032),
    ("spans", 0.2286),
    ("cubits", 0.4572),
    ("palms", 0.0762),
    ("nails", 0.05715),
    ("ells", 1.143),
    ("paces", 0.762),
    ("ropes", 6.096),
    ("shackles", 27.432),
    ("cables", 219.456),
];

struct Lesson {
    /// The rule is added after these instructions.
    base: &'static str,
    rule: &'static str,
    cue: &'static str,
    /// Only a deliverable that follows the rule matches this pattern.
    sign_of_success: &'static str,
}

impl Lesson {
    fn is_known_in(&self, request: &Request) -> bool {
        request.text().contains(self.rule)
    }

    /// Plays the editors, the selector and the judge.
    fn play_session(&self, request: &Request) -> Reply {
        let text = request.text();
        let edits = json!([{"path": "system.md", "old": "", "new": format!("{}{}\n", self.base, self.rule)}]);
        match request.role().as_str() {
            "propose" => says(json!({"edits": edits, "notes": "The agent did not know this rule."})),
            "distil" => {
                says(json!({"start_from": "current", "edits": edits, "notes": "Every entry teaches one rule."}))
            }
            "compose" => {
                let reason = "Its result follows the rule.";
                let decision =
                    json!({"candidate": "inv1", "observations": ["inv1.1"], "reason": reason, "verdict": "take"});
                says(json!({"decisions": [decision], "start_from": "inv1"}))
            }
            "choose" => {
                let first = text.split("deliverables/A/").skip(1).collect::<String>();
                let first = first.split("deliverables/B/").next().unwrap();
                let choice = if Regex::new(self.sign_of_success).unwrap().is_match(first) { "A" } else { "B" };
                says(json!({"reason": "It follows the rule.", "choice": choice}))
            }
            "match" => says(json!({"final_answer": "a", "reason": "It is not the key.", "verdict": "different"})),
            _ => {
                let lesson =
                    json!({"cue": self.cue, "lesson": self.rule, "evidence": "inv1.1", "confidence": "medium"});
                says(json!({"edits": [], "lesson": lesson}))
            }
        }
    }
}

fn captures(request: &Request, pattern: &str) -> Option<Vec<String>> {
    let text = request.text();
    let found = Regex::new(pattern).unwrap().captures(&text)?;
    Some(found.iter().skip(1).map(|group| group.unwrap().as_str().to_owned()).collect())
}

pub(crate) fn learns_to_round(request: &Request) -> Reply {
    let lesson = Lesson {
        base: INSTRUCTIONS,
        rule: "Round every result to two decimal places.",
        cue: "Adding a conversion",
        sign_of_success: "and rounded",
    };
    match (request.role().as_str(), request.turn()) {
        ("describe", _) => {
            let unit = &captures(request, r"Convert (\w+)").unwrap()[0];
            says(json!({"prompt": format!("Add `{unit}_to_metres`, in the manner of this library.")}))
        }
        ("rollout", 0) => {
            let name = &captures(request, r"Add `(\w+)_to_metres`").unwrap()[0];
            let (_, metres) = LENGTHS.into_iter().find(|(unit, _)| unit == name).unwrap();
            let product = format!("amount * {metres}");
            let result = if lesson.is_known_in(request) { format!("round({product}, 2)") } else { product };
            calls(
                "shell",
                json!({"command": format!("echo 'def {name}_to_metres(amount): return {result}' >> units.py")}),
            )
        }
        ("rollout", _) if lesson.is_known_in(request) => says("I added it, and rounded the result."),
        ("rollout", _) => says("I added it."),
        _ => lesson.play_session(request),
    }
}

pub(crate) fn learns_the_form_of_dates(request: &Request) -> Reply {
    let lesson = Lesson {
        base: "",
        rule: "Give a date as YYYY-MM-DD, with no other words.",
        cue: "A date for a database",
        sign_of_success: r"2026-\d\d",
    };
    if request.role() != "rollout" {
        return lesson.play_session(request);
    }
    let date = &captures(request, r"placed (\d+ \w+ \d+)").unwrap()[0];
    if lesson.is_known_in(request) {
        says(chrono::NaiveDate::parse_from_str(date, "%d %B %Y").unwrap())
    } else {
        says(format!("It was placed on {}.", date.trim_end_matches(" 2026")))
    }
}

pub(crate) fn quotes_prices(request: &Request) -> Reply {
    if request.turn() == 0 {
        return calls("shell", json!({"command": "cat prices.txt"}));
    }
    let [item, amount] = &captures(request, r"(\w+): What do (\d+) cost").unwrap()[..] else { unreachable!() };
    let price: u32 = captures(request, &format!(r"{item} (\d+)")).unwrap()[0].parse().unwrap();
    let greeting = if request.text().contains("Thank you") { "Thank you for asking. " } else { "" };
    says(format!("{greeting}{amount} at {price} each cost {}.", price * amount.parse::<u32>().unwrap()))
}

pub(crate) fn learns_to_multiply_and_searches(request: &Request) -> Reply {
    let lesson = Lesson {
        base: "",
        rule: "Work out every product in full.",
        cue: "Multiplying",
        sign_of_success: "Worked out in full",
    };
    let factors = captures(request, r"What is (\d+) times (\d+)");
    match (request.role().as_str(), factors, request.turn()) {
        ("rollout", Some(factors), _) => {
            let product: u32 = factors.iter().map(|factor| factor.parse::<u32>().unwrap()).product();
            if lesson.is_known_in(request) {
                says(format!("Worked out in full. Answer: {product}"))
            } else {
                says(format!("Answer: {}", product / 10 * 10))
            }
        }
        ("rollout", None, 0) => {
            calls("search_corpus", json!({"query": captures(request, "Where is this said: (.*)").unwrap()[0]}))
        }
        ("rollout", None, _) => calls("end_search", json!({"reasoning": "The documents are found."})),
        ("write", ..) => {
            let quote = |letter| {
                captures(request, &format!(r"(?s)## Passage {letter}.*?((?:[a-z]+ ){{6}})")).unwrap().remove(0)
            };
            let evidence = json!([{"document": "A", "quote": quote("A")}, {"document": "B", "quote": quote("B")}]);
            says(
                json!({"evidence": evidence, "question": format!("Where is this said: {}", quote("A")), "answer_in": "A"}),
            )
        }
        _ => lesson.play_session(request),
    }
}
