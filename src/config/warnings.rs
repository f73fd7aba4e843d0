//! Settings that are valid, but are probably mistakes.

use super::{Config, Route};

impl Config {
    /// Each starts with the path of its key.
    pub fn warnings(&self) -> Vec<String> {
        let of_route = |(index, route): (usize, &Route)| {
            let warnings = Vec::from_iter(
                doubled_version(route).into_iter().chain(unreachable_classes(route)),
            );
            warnings.into_iter().map(move |warning| format!("routes[{index}].{warning}"))
        };
        self.routes.iter().enumerate().flat_map(of_route).collect()
    }
}

fn doubled_version(route: &Route) -> Option<String> {
    let is_doubled =
        route.upstream.base_path.ends_with("/v1") && !route.path_prefix.ends_with("/v1");
    is_doubled.then(|| {
        "upstream: it ends in `/v1`, so a request for `/v1/…` is sent to `/v1/v1/…`: remove it here, \
         or from the clients' base URL"
            .to_owned()
    })
}

fn unreachable_classes(route: &Route) -> impl Iterator<Item = String> {
    let classes = route.classes.iter().enumerate();
    classes.filter(|(index, class)| class.is_covered_by(&route.classes[..*index])).map(
        |(index, class)| {
            format!(
                "classes[{index}]: `{}` can never match, because earlier classes take all of its \
                 models: move it up",
                class.name
            )
        },
    )
}
