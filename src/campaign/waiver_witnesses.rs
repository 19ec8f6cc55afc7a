//! Tests that each waiver has a witness, and that its oracle still fires next to it.
//!
//! A witness is a scenario in `waivers/SUBJECTS/`, which runs on real engines. Where none of those
//! is known to need the waiver, it is a unit test that stages the behaviour on a `Fixture`.

use std::path::{Path, PathBuf};

use itertools::{Itertools, iproduct};
use strum::IntoEnumIterator;

use super::pack;
use crate::cloud::Outcome;
use crate::engine::{Layer, Tuning};
use crate::oracle::{self, Case, Comparison, Oracle, SymptomCode, Verdict};
use crate::scenario::Scenario;
use crate::strategies::shrink::{GeneratedTypes, Shrink};
use crate::target::Subject;
use crate::trace::{Action, Failure, FailureKind, Instance, Trace};
use crate::waiver::Waiver;

/// What a waiver may rest on besides the scenario, each taken away. The last two are wrong
/// behaviour, for the waivers that leave something unjudged.
const TRACE_EDITS: [fn(&mut Trace); 7] = [
    |_| {},
    |trace| {
        let entries = trace.iter_mut().flat_map(|record| &mut record.said.state.0);
        entries.for_each(|held| *held = Instance::new(&held.name, &held.kind, held.values.clone()));
    },
    |trace| trace[0].said.state.0.clear(),
    |trace| (1..trace.len()).for_each(|at| trace[at].before = trace[at - 1].after.clone()),
    |trace| {
        trace
            .iter_mut()
            .flat_map(|record| &mut record.calls)
            .for_each(|call| call.outcome = Outcome::Done)
    },
    |trace| {
        trace
            .iter_mut()
            .flat_map(|record| &mut record.said.plan)
            .for_each(|change| change.action = Action::Update)
    },
    |trace| trace[0].said.failure = Some(Failure::new(FailureKind::Panic, "in plan", "")),
];

fn root() -> &'static Path {
    env!("CARGO_MANIFEST_DIR").as_ref()
}

fn run(subject: &Subject, scenario: &Scenario) -> Trace {
    let (mut workspace, target) = (subject.engine.open().unwrap(), &*subject.target);
    pack::run(workspace.as_mut(), target, subject.traits(), &[scenario], Tuning::Plain, true)
        .unwrap()
        .remove(0)
}

/// A scenario as it ran on one subject, or on two that are compared.
struct Witness<'a> {
    subjects: &'a [Subject],
    traces: Vec<Trace>,
    twin: Option<(Scenario, Trace)>,
}

impl Witness<'_> {
    /// What `oracle` makes of the same behaviour, had the scenario been `scenario`.
    fn judge(&self, oracle: &dyn Oracle, scenario: &Scenario, edit: fn(&mut Trace)) -> Verdict {
        let mut traces = self.traces.clone();
        traces.iter_mut().for_each(edit);
        let cases = self
            .subjects
            .iter()
            .zip(&traces)
            .map(|(subject, trace)| Case::new(scenario, trace, subject.traits()))
            .collect_vec();
        let twin = self.twin.as_ref().map(|(twin, trace)| Case::new(twin, trace, cases[0].traits));
        oracle::verdict(oracle, &cases[0], |verdict| match &cases[..] {
            [one, other] => {
                let is_same_layer =
                    self.subjects.iter().map(|one| one.identity().layer).all_equal();
                for (own, peer, is_later) in [(one, other, false), (other, one, true)] {
                    oracle.compare(
                        &Comparison {
                            own,
                            peer,
                            is_later,
                            is_same_layer,
                            may_change: Default::default(),
                        },
                        verdict,
                    );
                }
            }
            _ => oracle.check(&cases[0], twin.as_ref(), verdict),
        })
    }
}

/// What is wrong with the witness in `file`, if anything.
fn flaw(subjects: &[Subject], file: &Path) -> Option<String> {
    let id = file.file_stem().unwrap().to_str().unwrap();
    let waiver = Waiver::iter().find(|one| one.to_string() == id).expect(id);
    let scenario = Scenario::load(file).unwrap();
    let traces = subjects.iter().map(|subject| run(subject, &scenario)).collect_vec();
    let reduced = scenario
        .features()
        .into_iter()
        .filter_map(|one| GeneratedTypes.without(&scenario, &[one].into()));
    let neighbours = reduced
        .chain([scenario.clone()])
        .filter(|one| one.steps.len() >= scenario.steps.len())
        .collect_vec();
    let mut flaw = Some(format!("{id} does not apply"));
    for oracle in oracle::all() {
        let twin = oracle.twin(&Case::new(&scenario, &traces[0], subjects[0].traits()));
        let twin = twin.map(|twin| (twin.clone(), run(&subjects[0], &twin)));
        let witness = Witness { subjects, traces: traces.clone(), twin };
        let verdict = witness.judge(*oracle, &scenario, |_| {});
        if !verdict.reasons().contains(waiver.reason()) || !verdict.violations.is_empty() {
            continue;
        }
        let waived: Vec<&SymptomCode> = verdict
            .waived
            .iter()
            .filter(|(one, _)| *one == waiver)
            .map(|(_, found)| &found.code)
            .collect();
        let fires = |(neighbour, edit): (&Scenario, fn(&mut Trace))| {
            witness
                .judge(*oracle, neighbour, edit)
                .violations
                .iter()
                .any(|found| waived.is_empty() || waived.contains(&&found.code))
        };
        if iproduct!(&neighbours, TRACE_EDITS).any(fires) {
            return None;
        }
        flaw = Some(format!("{} does not fire next to {id}", oracle.about().name));
    }
    flaw
}

fn witnesses(folder: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(root().join("waivers").join(folder)).sort_by_file_name();
    files.into_iter().map(|file| file.unwrap().into_path()).filter(|path| path.is_file()).collect()
}

fn flaws(folder: &str, subjects: &[(&str, Layer)]) -> Vec<String> {
    let subjects = subjects
        .iter()
        .map(|(spec, layer)| Subject::builder(spec).layer(*layer).build().unwrap())
        .collect_vec();
    witnesses(folder).iter().filter_map(|file| flaw(&subjects, file)).collect()
}

const TOFU: (&str, Layer) = ("tofu@1.11.5", Layer::Native);
const PULUMI: (&str, Layer) = ("pulumi@3.246.0", Layer::Native);

#[test]
fn each_witness_holds_on_opentofu() {
    assert_eq!(flaws("tofu", &[TOFU]), [""; 0]);
}

#[test]
#[ignore = "builds Pulumi and the Go host"]
fn each_witness_holds_on_pulumi_and_between_subjects() {
    let all = [
        flaws("pulumi", &[PULUMI]),
        flaws("tofu-and-pulumi", &[TOFU, PULUMI]),
        flaws("native-and-sdkv2", &[TOFU, (TOFU.0, Layer::Sdkv2)]),
    ];
    assert_eq!(all.concat(), [""; 0]);
}

#[test]
fn every_waiver_has_a_witness() {
    let files = walkdir::WalkDir::new(root().join("src/oracle")).into_iter().flatten();
    let sources =
        files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).join("#[test]");
    let tests = sources.split("#[test]").map(|test| test.split_whitespace().join("")).collect_vec();
    let is_staged = |waiver: &Waiver| {
        let exempts = format!("assert_exempts(&RULE,Waiver::{waiver:?}");
        tests.iter().any(|test| {
            test.contains(&exempts)
                && (test.contains(".assert_fails(") || test.contains(".assert_reports("))
        })
    };
    let files = witnesses("");
    let has_file =
        |waiver: &Waiver| files.iter().any(|file| file.ends_with(format!("{waiver}.json")));
    assert_eq!(Waiver::iter().filter(|one| !has_file(one) && !is_staged(one)).collect_vec(), []);
}
