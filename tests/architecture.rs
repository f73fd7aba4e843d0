//! Checks the rules in `docs/architecture.md` about which modules may use which.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A path from the crate's root, such as `["proxy", "upstream", "Pool"]`.
type ItemPath = Vec<String>;

/// Each module, with the absolute paths that it imports or names. Test code is left out.
struct Modules(BTreeMap<ItemPath, Vec<ItemPath>>);

impl Modules {
    fn read() -> Self {
        let mut sources = BTreeMap::new();
        read_sources(Path::new("src"), &[], &mut sources);
        let absolute = |module: &ItemPath, path: ItemPath| {
            let parents = path.iter().take_while(|segment| *segment == "super").count();
            let in_module = [&module[..module.len() - parents], &path[parents..]].concat();
            let is_child = || sources.contains_key(&in_module[..=module.len()]);
            match path[0].as_str() {
                "crate" => Some(path[1..].to_vec()),
                _ => (parents > 0 || is_child()).then_some(in_module),
            }
        };
        let imports = sources.iter().map(|(module, source)| {
            let paths = paths_in(source).into_iter().filter_map(|path| absolute(module, path));
            (module.clone(), paths.collect())
        });
        Self(imports.collect())
    }

    /// The module that defines an item, following re-exports.
    fn resolve(&self, path: &[String]) -> ItemPath {
        let length =
            (0..=path.len()).rfind(|&length| self.0.contains_key(&path[..length])).unwrap();
        let (module, item) = (&path[..length], path.get(length));
        let is_from_child =
            |import: &&ItemPath| import.starts_with(module) && import.len() > length + 1;
        let mut from_children = self.0[module].iter().filter(is_from_child);
        let re_export = from_children.find(|import| import.last() == item);
        re_export.map_or(module.to_vec(), |import| self.resolve(import))
    }

    /// The pairs of sibling modules of which the first, or a module in it, uses the second.
    fn sibling_dependencies(&self) -> BTreeSet<(ItemPath, ItemPath)> {
        let uses = self.0.iter().flat_map(|(from, paths)| paths.iter().map(move |to| (from, to)));
        uses.filter_map(|(from, path)| {
            let to = self.resolve(path);
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            Some((from.get(..=shared)?.to_vec(), to.get(..=shared)?.to_vec()))
        })
        .collect()
    }
}

fn read_sources(folder: &Path, module: &[String], sources: &mut BTreeMap<ItemPath, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [module, &[name.to_owned()]].concat();
        match name {
            "tests" | "main" => {}
            _ if path.is_dir() => read_sources(&path, &child, sources),
            _ if path.extension().is_some_and(|extension| extension == "rs") => {
                let source = fs::read_to_string(&path).unwrap();
                let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
                sources.insert(
                    if matches!(name, "mod" | "lib") { module.to_vec() } else { child },
                    source,
                );
            }
            _ => {}
        }
    }
}

/// Every path with a `::` in the code, with the braces of `use` statements expanded.
fn paths_in(source: &str) -> Vec<ItemPath> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = code.collect::<Vec<_>>().join(" ");
    let is_in_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
    let mut paths = Vec::new();
    for word in code.split(|c| !is_in_path(c)).filter(|word| word.contains("::")) {
        let rest = &code[word.as_ptr().addr() - code.as_ptr().addr() + word.len()..];
        let group = rest.strip_prefix('{').and_then(|rest| rest.split('}').next()).unwrap_or("");
        for item in group.split(',').map(|item| item.split_whitespace().next().unwrap_or("")) {
            let segments = word.split("::").chain(item.split("::"));
            let segments = segments.filter(|segment| !matches!(*segment, "" | "self"));
            paths.push(segments.map(str::to_owned).collect());
        }
    }
    paths.retain(|path: &ItemPath| !path.is_empty());
    paths
}

#[test]
fn no_modules_depend_on_each_other_in_a_cycle_except_a_module_and_its_children() {
    let mut dependencies = Modules::read().sibling_dependencies();
    let path = |text: &str| text.split("::").map(str::to_owned).collect::<ItemPath>();
    assert!(dependencies.contains(&(path("proxy::body"), path("proxy::upstream"))));
    // A dependency on a module that has none, or of a module that none has, is in no cycle.
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = dependencies.iter().cloned().unzip();
        let before = dependencies.len();
        dependencies.retain(|(from, to)| users.contains(to) && used.contains(from));
        if dependencies.len() == before {
            break;
        }
    }
    assert_eq!(dependencies, BTreeSet::new());
}

#[test]
fn each_top_level_module_uses_only_those_listed_after_it() {
    let root = fs::read_to_string("src/lib.rs").unwrap();
    let position = |module: &ItemPath| root.find(&format!("mod {};", module[0])).unwrap();
    let dependencies = Modules::read().sibling_dependencies();
    let top_level = Vec::from_iter(dependencies.iter().filter(|(from, _)| from.len() == 1));
    assert!(top_level.len() > 20);
    for (from, to) in top_level {
        assert!(position(from) < position(to), "{from:?} uses {to:?}");
    }
}

#[test]
fn the_core_uses_nothing_that_does_io() {
    let mut sources = BTreeMap::new();
    for folder in ["analysis", "measure", "record", "request"] {
        read_sources(&Path::new("src").join(folder), &[folder.to_owned()], &mut sources);
    }
    for (module, source) in sources {
        for path in paths_in(&source) {
            let does_io = ["tokio", "hyper", "hyper_util", "prometheus", "tracing"]
                .contains(&&*path[0])
                || path.starts_with(&["crate", "net"].map(str::to_owned));
            assert!(!does_io, "{module:?} uses {path:?}");
        }
    }
}
