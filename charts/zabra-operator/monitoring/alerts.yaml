# A Prometheus rule file. Members' series need the labels namespace, ensemble and member.
groups:
  - name: zabra
    rules:
      - alert: ZabraNoQuorum
        expr: max by (namespace, ensemble) (zabra_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} has no quorum, and takes no writes."
          runbook_url: docs/alerts.md#zabranoquorum

      - alert: ZabraNoSpareMember
        expr: max by (namespace, ensemble) (zabra_spare_voters and zabra_voters > 1) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} loses its quorum if one more member fails."
          runbook_url: docs/alerts.md#zabranosparemember

      - alert: ZabraFrequentElections
        expr: max by (namespace, ensemble) (increase(zabra_elections_total[15m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} keeps losing its leader."
          runbook_url: docs/alerts.md#zabrafrequentelections

      - alert: ZabraSlowFsync
        expr: histogram_quantile(0.99, rate(zabra_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.ensemble }}-{{ $labels.member }} is slow to sync."
          runbook_url: docs/alerts.md#zabraslowfsync

      - alert: ZabraDiskNearlyFull
        expr: min without (directory) (zabra_disk_available_bytes / zabra_disk_capacity_bytes) < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.ensemble }}-{{ $labels.member }} is over 85% full."
          runbook_url: docs/alerts.md#zabradisknearlyfull

      - alert: ZabraMemoryNearLimit
        expr: process_resident_memory_bytes / zabra_memory_limit_bytes > 0.8 or zabra_tree_bytes / zabra_tree_limit_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }}-{{ $labels.member }} has used over 80% of its memory."
          runbook_url: docs/alerts.md#zabramemorynearlimit

      - alert: ZabraSessionsExpiring
        expr: sum by (namespace, ensemble) (increase(zabra_session_expiries_total[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: "Many sessions of {{ $labels.namespace }}/{{ $labels.ensemble }} have expired."
          runbook_url: docs/alerts.md#zabrasessionsexpiring

      - alert: ZabraRefusingClients
        expr: sum by (namespace, ensemble, limit) (rate(zabra_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }} refuses clients at the limit {{ $labels.limit }}."
          runbook_url: docs/alerts.md#zabrarefusingclients

      - alert: ZabraCertificateExpiring
        expr: zabra_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.port }} certificate of {{ $labels.namespace }}/{{ $labels.ensemble }}-{{ $labels.member }} ends within a week."
          runbook_url: docs/alerts.md#zabracertificateexpiring

      - alert: ZabraCredentialsStale
        expr: zabra_credentials_stale == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.ensemble }}-{{ $labels.member }} cannot load a changed certificate or JAAS file."
          runbook_url: docs/alerts.md#zabracredentialsstale

  - name: zabra-operator
    rules:
      - alert: ZabraEnsembleNotReady
        expr: max by (ensemble_namespace, ensemble) (zabra_operator_ensemble_ready) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.ensemble_namespace }}/{{ $labels.ensemble }} has not matched its manifest for half an hour."
          runbook_url: docs/alerts.md#zabraensemblenotready

      - alert: ZabraBackupOverdue
        expr: max by (ensemble_namespace, ensemble) (zabra_operator_ensemble_backup_overdue) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The scheduled backups of {{ $labels.ensemble_namespace }}/{{ $labels.ensemble }} are failing or late."
          runbook_url: docs/alerts.md#zabrabackupoverdue

      - alert: ZabraMetricsAbsent
        expr: >-
          max by (namespace, ensemble) (label_replace(zabra_operator_ensemble_ready, "namespace", "$1", "ensemble_namespace", "(.*)"))
          unless on (namespace, ensemble) zabra_ready
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.namespace }}/{{ $labels.ensemble }} can be scraped."
          runbook_url: docs/alerts.md#zabrametricsabsent

      - alert: ZabraOperatorAbsent
        expr: absent(zabra_operator_leading == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No Zabra operator is at work, or none can be scraped.
          runbook_url: docs/alerts.md#zabraoperatorabsent
