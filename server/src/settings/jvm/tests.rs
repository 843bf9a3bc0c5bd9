use std::io;

use super::*;
use crate::settings::Settings;

const REQUIRE_SASL: &str = "-Dzookeeper.sessionRequireClientSASLAuth=true";

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// Loads /conf/zoo.cfg with `config_lines`. The names in `files` are relative to /conf.
fn load_settings(config_lines: &str, environment: Pairs, files: Pairs) -> Result<Settings> {
    let read_file = |path: &Path| {
        let file = files.iter().find(|(name, _)| Path::new("/conf").join(name) == path);
        file.map(|(_, text)| file::decode(text.as_bytes())).ok_or(io::ErrorKind::NotFound.into())
    };
    let environment = environment.iter().map(|&(name, value)| (name.into(), value.into()));
    let flags =
        JvmFlags::collect(Some("/conf/zoo.cfg".as_ref()), environment.collect(), &read_file)?;
    let config = format!("dataDir=/nonexistent\nclientPort=2181\n{config_lines}");
    Settings::parse_with_flags(&config, flags)
}

fn load_script(script: &str) -> Result<Settings> {
    load_settings("", &[("FROM_ENVIRONMENT", "true")], &[("java.env", script)])
}

fn requires_sasl(settings: &Settings) -> bool {
    settings.security.policy.required_schemes.contains("sasl")
}

#[test]
fn flag_in_any_jvm_variable_or_script_is_applied() {
    for variable in FLAG_VARIABLES {
        let flags = format!("-Xmx1g\n  {REQUIRE_SASL} -Dlog4j.configuration=x");
        assert!(requires_sasl(&load_settings("", &[(variable, &flags)], &[]).unwrap()));
        for name in SCRIPTS {
            let script = format!("ZOO_LOG_DIR=/log\nexport {variable}=\"{flags}\"");
            assert!(requires_sasl(&load_settings("", &[], &[(name, &script)]).unwrap()));
        }
    }
}

#[test]
fn resolvable_shell_syntax_yields_the_flag() {
    for script in [
        "JVMFLAGS=<flag>",
        "\u{feff}export JVMFLAGS=\"-Xmx1g \\\r\n  <flag>\"\r\n",
        "JVMFLAGS='-Xmx1g\n <flag>' # comment with a \" in it",
        "A=1 JVMFLAGS=-Xmx1g\\ <flag>; export JVMFLAGS",
        "declare -x JVMFLAGS=\"$JVMFLAGS ${SERVER_JVMFLAGS} $JAVA_OPTS <flag>\"",
        "JVMFLAGS=-Xmx1g\nJVMFLAGS+=' <flag>'",
        "AUTH=<flag>\nJVMFLAGS=\"${JVMFLAGS:-$AUTH}\"",
        ": ${JVMFLAGS:=<flag>}",
        "JVMFLAGS=\"${JVMFLAGS:+$JVMFLAGS }<flag> ${SSL_FLAGS:-}\"",
        "JVMFLAGS=-Dzookeeper.sessionRequireClientSASLAuth=$FROM_ENVIRONMENT",
        "LIST=(\n -Xmx1g # heap\n <flag>\n)\nJVMFLAGS=\"${LIST[*]}\"",
        "add() {\n JVMFLAGS=\"$JVMFLAGS <flag>\"\n}\nJVMFLAGS=-Xmx1g\nadd",
        "cat <<EOF >/tmp/x\nit's JVMFLAGS=\nEOF\n{ JVMFLAGS=<flag>; } 2>&1",
        "JVMFLAGS=<flag>\nreturn 0\nJVMFLAGS=",
        "[ -f /absent ] && . /absent\nJVMFLAGS=<flag>",
        "JVMFLAGS=<flag>\nif [ -n \"$H\" ]; then\n JVMFLAGS=\"$JVMFLAGS -Djava.rmi.server.hostname=$H\"\nfi",
        "JVMFLAGS=<flag>\ncase $(uname) in\n Linux|BSD) JVMFLAGS=\"-server $JVMFLAGS\";;\n *) ;;\nesac",
        "[[ -n $H ]] && JVMFLAGS=-Xmx1g\nJVMFLAGS=\"$JVMFLAGS <flag>\"",
        "for jar in /lib/*.jar; do CLASSPATH=$jar:$CLASSPATH; done; JVMFLAGS=<flag>",
        "JVMFLAGS=\"-Xmx${HEAP}m -Xloggc:$LOGS/gc-$(date +\"%F\").log -Dhost=`hostname` <flag>\"",
        "JVMFLAGS=\"-Dzookeeper.log.dir=$(pwd) -Dzookeeper.snapCount=$COUNT $JMX_OPTS <flag>\"",
    ] {
        let settings = load_script(&script.replace("<flag>", REQUIRE_SASL));
        assert!(
            requires_sasl(&settings.unwrap_or_else(|error| panic!("{script}: {error}"))),
            "{script}"
        );
    }
}

#[test]
fn flag_that_the_jvm_would_not_receive_is_not_applied() {
    for script in [
        "# JVMFLAGS=-Dzookeeper.skipACL=yes",
        "CLIENT_JVMFLAGS=-Dzookeeper.skipACL=yes",
        "JAVA_OPTS=-Dzookeeper.skipACL=yes",
        "JVMFLAGS=-Dzookeeper.skipACL=yes\nJVMFLAGS=-Xmx1g",
        "JVMFLAGS=-Dzookeeper.skipACL=yes\nunset JVMFLAGS",
        "JVMFLAGS=-Dzookeeper.skipACL=yes echo",
        "JVMFLAGS=-DskipACL=yes",
        "function unused { JVMFLAGS=-Dzookeeper.skipACL=yes; }",
    ] {
        let settings = load_script(script).unwrap();
        assert!(!settings.security.policy.skip_acls && settings.jvm_flags.is_empty(), "{script}");
    }
}

#[test]
fn unresolvable_flag_is_an_error_with_its_line() {
    for (script, expected) in [
        ("JVMFLAGS=\"$(cat /etc/flags)\"", ":2: a command substitution"),
        ("JVMFLAGS=\"-Xmx1g `flags`\"", ":2: a command substitution"),
        ("JVMFLAGS=-Xmx1g$(echo ' -Dzookeeper.a=b')", ":2: a command substitution"),
        (
            "JVMFLAGS=\"-Xmx1g \\\n-Djute.maxbuffer=$((1<<20))\"",
            ":3: -Djute.maxbuffer depends on a command",
        ),
        ("JVMFLAGS=-Djava.security.auth.login.config=$DIR/jaas", "depends on an unset variable"),
        ("JVMFLAGS=-Dzookeeper.$KEY=true", ":2: a property name that depends on an unset variable"),
        ("JVMFLAGS=\"-Xmx1g $SASL_FLAGS\"", ":2: the unset variable $SASL_FLAGS"),
        (
            "if true; then\nJVMFLAGS=-Djute.maxbuffer=1\nfi",
            ":3: -Djute.maxbuffer depends on a condition",
        ),
        (
            "test -f x &&\n\n JVMFLAGS=-Djute.maxbuffer=1",
            ":4: -Djute.maxbuffer depends on a condition",
        ),
        (
            "JVMFLAGS=-Djute.maxbuffer=1\nx || JVMFLAGS=",
            ":2: -Djute.maxbuffer depends on a condition",
        ),
        (
            "N=1\nx && N=2\nJVMFLAGS=-Djute.maxbuffer=$N",
            ":4: -Djute.maxbuffer depends on a condition",
        ),
        ("x && return\nJVMFLAGS=-Djute.maxbuffer=1", ":3: -Djute.maxbuffer depends on a condition"),
        ("read JVMFLAGS < flags", ":2: a command substitution"),
        ("source /etc/absent", ":2: the sourced file \"/etc/absent\""),
        (". \"$(dirname $0)/more\"", ":2: a sourced file whose path is unresolved"),
        (". /conf/java.env", "nested over 16 calls deep"),
        ("eval \"$SETUP\"", ":2: `eval`"),
        ("export $(cat variables)", ":2: a command substitution"),
        ("JVMFLAGS=@/conf/flags", ":2: a JVM argument file"),
        ("JVMFLAGS=-Xmx1g -Djute.maxbuffer=1", ":2: -Djute.maxbuffer is not part of an assignment"),
        ("JVMFLAGS = \"-Djute.maxbuffer=1\"", ":2: -Djute.maxbuffer is not part of an assignment"),
        ("JVMFLAGS=\"-Xmx1g", ":2: cannot read the JVM flags: a \" is not closed"),
        ("if true; then", "`fi` is missing"),
        ("JVMFLAGS=-Dzookeeper.audit.enable=true", ":2: audit.enable is not supported"),
        ("JVMFLAGS=-Dcom.sun.net.ssl.checkRevocation=true", "checkRevocation is not supported"),
        (
            "JVMFLAGS=-Dzookeeper.sessionRequireClientSaslAuth=true",
            ":2: sessionRequireClientSaslAuth is not a known",
        ),
        (&format!("A=aa\n{}", "A=$A$A\n".repeat(64)), "a script that expands to over"),
        (&"$(".repeat(100), "nested too deeply"),
    ] {
        let error = load_script(&format!("#!/bin/sh\n{script}")).map(drop).unwrap_err().to_string();
        assert!(
            error.starts_with("/conf/java.env") && error.contains(expected),
            "{script}: {error}"
        );
    }
}

#[test]
fn conditional_overwrite_of_a_flag_from_the_environment_names_the_script() {
    let files = [("java.env", "[ -z \"$HEAP\" ] || JVMFLAGS=-Xmx$HEAP")];
    let error = load_settings("", &[("JVMFLAGS", REQUIRE_SASL)], &files).unwrap_err();
    assert_eq!(error.place.to_string(), "/conf/java.env:1");
}

#[test]
fn precedence_is_zoo_cfg_then_jvmflags_then_server_jvmflags() {
    let get_limit = |config, environment, files| {
        load_settings(config, environment, files).unwrap().limits.max_connections
    };
    let both =
        [("SERVER_JVMFLAGS", "-Dzookeeper.maxCnxns=1"), ("JVMFLAGS", "-Dzookeeper.maxCnxns=2")];
    let scripts = [
        ("zookeeper-env.sh", "JVMFLAGS=\"$JVMFLAGS -Dzookeeper.maxCnxns=3\""),
        ("java.env", "JVMFLAGS=\"$JVMFLAGS -Dzookeeper.maxCnxns=4\""),
    ];
    assert_eq!(get_limit("", &both, &[]), Some(2));
    assert_eq!(get_limit("", &both, &scripts[..1]), Some(3));
    assert_eq!(get_limit("", &both, &scripts), Some(4));
    assert_eq!(get_limit("maxCnxns=5", &both, &scripts), Some(5));
    let unresolved = [("java.env", "JVMFLAGS=-Dzookeeper.maxCnxns=$(nproc)")];
    assert_eq!(get_limit("maxCnxns=5", &[], &unresolved), Some(5));
}

#[test]
fn sourced_file_and_jaas_url_are_resolved_from_zoocfgdir() {
    let files = [
        ("java.env", ". $ZOOCFGDIR/auth.sh"),
        ("auth.sh", "\nJVMFLAGS=-Djava.security.auth.login.config==file://${ZOOCFGDIR}/jaas.conf"),
    ];
    let settings = load_settings("", &[], &files).unwrap();
    assert_eq!(settings.security.jaas.unwrap().path, Path::new("/conf/jaas.conf"));
    assert_eq!(
        settings.jvm_flags[0].to_string(),
        "java.security.auth.login.config=/conf/jaas.conf (/conf/auth.sh:2)"
    );
}

#[test]
fn java_env_in_another_zoocfgdir_is_applied_last() {
    let restricting = format!("JVMFLAGS={REQUIRE_SASL}");
    let files = [("/other/java.env", restricting.as_str()), ("java.env", "JVMFLAGS=-Xmx1g")];
    assert!(requires_sasl(&load_settings("", &[("ZOOCFGDIR", "/other")], &files).unwrap()));
    let files = [files[0], files[1], ("zookeeper-env.sh", "ZOOCFGDIR=/other")];
    assert!(requires_sasl(&load_settings("", &[], &files).unwrap()));
}

#[test]
fn java_opts_is_read_only_with_debians_environment_file() {
    let variable = [("JAVA_OPTS", REQUIRE_SASL)];
    let debian = format!("ZOOCFG=/etc/zookeeper/conf/zoo.cfg\nJAVA_OPTS=\"{REQUIRE_SASL}\"\n");
    assert!(requires_sasl(&load_settings("", &[], &[("environment", &debian)]).unwrap()));
    assert!(!requires_sasl(&load_settings("", &variable, &[("environment", "PATH='")]).unwrap()));
}

#[test]
fn flag_for_a_key_that_apache_reads_only_from_zoo_cfg_gets_a_warning() {
    let flags =
        "-Dzookeeper.reconfigEnabled=true -Dzookeeper.client.secure=true -Dzookeeper.log.dir=.";
    let settings = load_settings("", &[("JVMFLAGS", flags)], &[]).unwrap();
    assert!(!settings.ensemble.reconfig_enabled);
    let expected = "$JVMFLAGS: -Dzookeeper.reconfigEnabled has no effect, nor in Apache; set \
                    reconfigEnabled in zoo.cfg";
    assert_eq!(settings.warnings, [expected]);
}

#[test]
fn secret_in_a_flag_is_in_no_summary_warning_or_error() {
    for flag in [
        "ssl.keyStore.password=hunter2",
        "ssl.keyStore.password=a$hunter2",
        "ssl.keyStore.password=$(echo hunter2)",
        "ssl.keystore.password=hunter2",
        "DigestAuthenticationProvider.superDigest=super:hunter2",
        "SASLAuthenticationProvider.superPassword=hunter2",
        "token=hunter2",
    ] {
        let result = load_script(&format!("JVMFLAGS=\"-Dzookeeper.{flag}\""));
        let printed = format!("{result:?}");
        assert!(printed.contains("java.env") && !printed.contains("hunter2"), "{printed}");
    }
}
