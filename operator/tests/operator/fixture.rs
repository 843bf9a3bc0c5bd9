//! An ensemble of three whose objects are rendered into a list, and observed from it again.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use zabra_admin::{Directory, Role};
use zabra_operator::api::{ZooEnsemble, ZooUser};
use zabra_operator::cluster::{Kind, secret_data, secret_text};
use zabra_operator::names::Names;
use zabra_operator::observe::{Inventory, Snapshot, UserInput, facts};
use zabra_operator::options::{LogFormat, Options};
use zabra_operator::plan::{Goal, NewClaim, View};
use zabra_operator::render::{self, Blueprint, Certificates, InvalidSpec, Manifest};
use zabra_operator::{Seconds, status, users};

pub const HOME: &str = "home";
pub const HOSTS: &str = "a:2181,b:2181";

pub struct Fixture {
    pub ensemble: ZooEnsemble,
    pub options: Options,
    pub users: Vec<ZooUser>,
    /// What `spec.tls.secretName` and every `spec.passwordFrom` name.
    pub supplied: Option<Secret>,
    pub now: Seconds,
    pub objects: Vec<Manifest>,
    pub directory: Directory,
}

impl Fixture {
    pub fn new(spec: Value) -> Self {
        let options = Options {
            server_image: "zabra:1".into(),
            watch_namespace: String::new(),
            namespace: "operators".into(),
            identity: "operator-0".into(),
            cluster_domain: "cluster.local".into(),
            http_address: ([127, 0, 0, 1], 0).into(),
            log_format: LogFormat::Text,
        };
        let mut fixture = Self {
            ensemble: ensemble(spec),
            options,
            users: Vec::new(),
            supplied: None,
            now: 1_800_000_000,
            objects: Vec::new(),
            directory: Directory::default(),
        };
        let claim = |id| NewClaim { id, role: Role::Voter, mark: None };
        if let Ok(claims) = fixture.with_blueprint(|_, it| [1, 2, 3].map(|id| it.claim(&claim(id))))
        {
            fixture.objects = claims.into();
            fixture.settle();
        }
        fixture
    }

    pub fn change(&mut self, spec: Value) {
        self.ensemble.spec = ensemble(spec).spec;
        self.settle();
    }

    pub fn add_user(&mut self, namespace: &str, name: &str, mut spec: Value) {
        spec["ensemble"] = json!({ "name": "zoo", "namespace": HOME });
        let created = format!("2027-01-01T00:00:{:02}Z", self.users.len());
        let metadata = json!({ "name": name, "namespace": namespace, "uid": name, "creationTimestamp": created });
        self.users
            .push(serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap());
        self.settle();
    }

    pub fn supply(&mut self, entries: &[(&str, &str)]) {
        self.supplied =
            Some(Secret { data: Some(secret_data(entries.to_vec())), ..Secret::default() });
    }

    pub fn goal(&self) -> Result<Goal, InvalidSpec> {
        self.with_blueprint(|_, blueprint| blueprint.goal())
    }

    pub fn with_blueprint<T>(
        &self,
        work: impl FnOnce(&Snapshot, &Blueprint) -> T,
    ) -> Result<T, InvalidSpec> {
        let snapshot = self.snapshot();
        let Snapshot { ensemble, names, inventory, .. } = &snapshot;
        Ok(work(&snapshot, &Blueprint::new(ensemble, names, inventory, &self.options)?))
    }

    /// Renders until nothing changes, which must be soon.
    pub fn settle(&mut self) {
        for _ in 0..5 {
            let before = (self.dump(), self.directory.clone());
            self.render();
            if (self.dump(), self.directory.clone()) == before {
                return;
            }
        }
        panic!("every reconcile would write");
    }

    fn render(&mut self) {
        let rendered = self.with_blueprint(|snapshot, blueprint| {
            let goal = blueprint.goal();
            let view = View::new(&goal, &snapshot.observed);
            let certificates = Certificates::new(snapshot).unwrap();
            let hosts = Some(HOSTS);
            let groups = render::objects(blueprint, snapshot, &view, &certificates, hosts).unwrap();
            let users = users::resolve(snapshot, &certificates, hosts);
            let secrets = users.accounts.iter().flat_map(|account| account.secret.clone());
            let statuses = users.accounts.iter().map(|it| status::of_user(it, true, None));
            let objects: Vec<_> = groups.into_iter().flatten().chain(secrets).collect();
            (objects, statuses.collect::<Vec<_>>(), users.directory)
        });
        let (objects, statuses, directory) = rendered.unwrap();
        self.directory = directory;
        self.users.iter_mut().zip(statuses).for_each(|(user, status)| user.status = Some(status));
        for mut new in objects {
            let is_same = |old: &&mut Manifest| (old.kind, old.name()) == (new.kind, new.name());
            let Some(old) = self.objects.iter_mut().find(is_same) else {
                self.objects.push(new);
                continue;
            };
            if new.kind == Kind::PersistentVolumeClaim {
                new.object.data = old.object.data.take();
                new.object.annotations_mut().extend(old.object.annotations().clone());
            }
            *old = new;
        }
    }

    pub fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::default();
        for Manifest { kind, object, .. } in &self.objects {
            inventory.extend(*kind, [Arc::new(object.clone())]);
        }
        inventory
    }

    fn snapshot(&self) -> Snapshot {
        let inventory = self.inventory();
        let cluster_domain = self.options.cluster_domain.clone();
        let names = Names { ensemble: "zoo".into(), namespace: HOME.into(), cluster_domain };
        let input = |user: &ZooUser| UserInput {
            user: user.clone(),
            secret: inventory.secret(&user.namespace().unwrap(), &user.name_any()),
            supplied_password: (user.spec.password_from.as_ref())
                .map(|source| users::supplied_password(source, Ok(self.supplied.clone()))),
        };
        let pods = Default::default();
        Snapshot {
            users: self.users.iter().map(input).collect(),
            tls_secret: self.ensemble.spec.tls.secret_name.as_ref().and(self.supplied.clone()),
            authorities: inventory.authorities(&names).unwrap(),
            admin: None,
            observed: facts::gather(&self.ensemble, &names, &inventory, &pods, self.now).unwrap(),
            ensemble: self.ensemble.clone(),
            names,
            inventory,
        }
    }

    pub fn dump(&self) -> Vec<Value> {
        self.objects.iter().map(|manifest| json!(manifest.object)).collect()
    }

    /// `null` if there is none.
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        json!(
            self.objects
                .iter()
                .find(|it| (it.kind, it.name()) == (kind, name))
                .map(|it| &it.object)
        )
    }

    pub fn edit(&mut self, kind: Kind, name: &str) -> &mut DynamicObject {
        let found = self.objects.iter_mut().find(|it| (it.kind, it.name()) == (kind, name));
        &mut found.unwrap().object
    }

    pub fn edit_secret(&mut self, name: &str, key: &str, value: &str) {
        let data = json!(secret_data([(key, value)]));
        self.edit(Kind::Secret, name).data["data"][key] = data[key].clone();
    }

    pub fn secret(&self, name: &str) -> Secret {
        serde_json::from_value(self.get(Kind::Secret, name)).unwrap()
    }

    pub fn text(&self, secret: &str, key: &str) -> String {
        secret_text(&self.secret(secret), key).unwrap_or_default().to_owned()
    }
}

fn ensemble(mut spec: Value) -> ZooEnsemble {
    spec.as_object_mut().unwrap().entry("replicas").or_insert(3.into());
    let metadata = json!({ "name": "zoo", "namespace": HOME, "uid": "zoo" });
    let status = json!({ "ensembleId": "00000000000000aa" });
    serde_json::from_value(json!({ "metadata": metadata, "spec": spec, "status": status })).unwrap()
}
