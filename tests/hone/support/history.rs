//! Makes a small Python repository with a history, and a model that writes prompts for its commits.

use serde_json::json;

use super::{Project, Reply, Request, says, sensible};

const TEST_HEAD: &str = "import unittest\nimport calc\n\nclass Calc(unittest.TestCase):\n";
const WRONG_ADD: &str = "def add(a, b):\n    return abs(a) + b\n";
const RIGHT_ADD: &str = "def add(a, b):\n    return sum([a, b])\n";
const HALVE: &str = "\ndef halve_evenly(number):\n    return divmod(number, 2)[0]\n";
const TESTS: [&str; 4] = [
    "    def test_small_sum(self):\n        self.assertEqual(calc.add(1, 2), 3)\n",
    "    def test_negative_sum(self):\n        self.assertEqual(calc.add(-1, 2), 1)\n",
    "    def test_zero_sum(self):\n        self.assertEqual(calc.add(0, 0), 0)\n",
    "    def test_odd_half(self):\n        self.assertEqual(calc.halve_evenly(5), 2)\n",
];

impl Project {
    /// Commits these files in `repo/`, on the given day of March 2025.
    pub(crate) fn commit(&self, day: u32, message: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            self.write(&format!("repo/{name}"), text);
        }
        let date = format!("2025-03-{day:02}T12:00:00Z");
        self.shell(
            "repo",
            &format!("git init -qb main; git add -A; export GIT_COMMITTER_DATE={date}; git commit -qm '{message}'"),
        );
    }

    /// Of the commits in `repo/`, the second fixes a bug and the last adds a function. No other one can give a task.
    pub(crate) fn calculator_history(&self) {
        let tests = |count: usize| format!("{TEST_HEAD}{}", TESTS[..count].concat());
        let ignore = (".gitignore", "__pycache__/\n");
        self.commit(1, "Begin", &[("calc.py", WRONG_ADD), ("test_calc.py", &tests(1)), ignore]);
        let changelog = ("CHANGELOG.md", "Dropped the stray abs.\n");
        self.commit(2, "Fix signs (#12)", &[("calc.py", RIGHT_ADD), ("test_calc.py", &tests(2)), changelog]);
        self.commit(3, "Explain", &[("README.md", "Adds.\n")]);
        self.commit(4, "Tidy", &[("calc.py", &format!("# Sums.\n{RIGHT_ADD}")), ("test_calc.py", &tests(3))]);
        self.commit(5, "Comment on a test", &[("test_calc.py", &format!("# Tests.\n{}", tests(3)))]);
        self.commit(6, "Halve", &[("calc.py", &format!("{RIGHT_ADD}{HALVE}")), ("test_calc.py", &tests(4))]);
    }
}

/// This behaviour writes a prompt for any commit, and is otherwise `sensible`.
pub(crate) fn describes_commits(request: &Request) -> Reply {
    if request.role() == "describe" { says(json!({"prompt": "Make the sums right."})) } else { sensible(request) }
}
