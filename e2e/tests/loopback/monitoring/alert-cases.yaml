# For `promtool test rules`. The ensemble "bad" has every fault, and "good" has none.
rule_files: [../../../../charts/zabra-operator/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'zabra_ready{namespace="n",ensemble="bad",member="1"}', values: 0x90}
      - {series: 'zabra_ready{namespace="n",ensemble="good",member="1"}', values: 1x90}
      - {series: 'zabra_ready{namespace="n",ensemble="good",member="2"}', values: 0x90}
      - {series: 'zabra_voters{ensemble="bad"}', values: 3x90}
      - {series: 'zabra_voters{ensemble="good"}', values: 1x90}
      - {series: 'zabra_spare_voters{ensemble="bad"}', values: 0x90}
      - {series: 'zabra_spare_voters{ensemble="good"}', values: 0x90}
      - {series: 'zabra_elections_total{ensemble="bad"}', values: 0+1x90}
      - {series: 'zabra_elections_total{ensemble="good"}', values: 0x85 2x5}
      - {series: 'zabra_fsync_duration_seconds_bucket{ensemble="bad",le="0.1"}', values: 0+9x90}
      - {series: 'zabra_fsync_duration_seconds_bucket{ensemble="bad",le="1"}', values: 0+10x90}
      - {series: 'zabra_fsync_duration_seconds_bucket{ensemble="bad",le="+Inf"}', values: 0+10x90}
      - {series: 'zabra_fsync_duration_seconds_bucket{ensemble="good",le="0.1"}', values: 0+10x90}
      - {series: 'zabra_fsync_duration_seconds_bucket{ensemble="good",le="+Inf"}', values: 0+10x90}
      - {series: 'zabra_disk_available_bytes{ensemble="bad",directory="log"}', values: 10x90}
      - {series: 'zabra_disk_available_bytes{ensemble="good",directory="log"}', values: 50x90}
      - {series: 'zabra_disk_capacity_bytes{ensemble="bad",directory="log"}', values: 100x90}
      - {series: 'zabra_disk_capacity_bytes{ensemble="good",directory="log"}', values: 100x90}
      - {series: 'zabra_tree_bytes{ensemble="bad"}', values: 90x90}
      - {series: 'zabra_tree_limit_bytes{ensemble="bad"}', values: 100x90}
      - {series: 'process_resident_memory_bytes{ensemble="good"}', values: 50x90}
      - {series: 'zabra_memory_limit_bytes{ensemble="good"}', values: 100x90}
      - {series: 'zabra_session_expiries_total{ensemble="bad"}', values: 0+5x90}
      - {series: 'zabra_session_expiries_total{ensemble="good"}', values: 0+1x90}
      - {series: 'zabra_refusals_total{ensemble="bad",limit="maxCnxns"}', values: 0+1x90}
      - {series: 'zabra_refusals_total{ensemble="good",limit="maxCnxns"}', values: 7x90}
      - {series: 'zabra_certificate_expiry_timestamp_seconds{ensemble="bad"}', values: 86400x90}
      - {series: 'zabra_certificate_expiry_timestamp_seconds{ensemble="good"}', values: 8640000x90}
      - {series: 'zabra_credentials_stale{ensemble="bad"}', values: 1x90}
      - {series: 'zabra_credentials_stale{ensemble="good"}', values: 0x90}
      - {series: 'zabra_operator_ensemble_ready{ensemble_namespace="elsewhere",ensemble="bad"}', values: 0x90}
      - {series: 'zabra_operator_ensemble_ready{ensemble_namespace="n",ensemble="good"}', values: 1x90}
      - {series: 'zabra_operator_ensemble_backup_overdue{ensemble="bad"}', values: 1x90}
      - {series: 'zabra_operator_ensemble_backup_overdue{ensemble="good"}', values: 0x90}
      - {series: zabra_operator_leading, values: 0x90}
    promql_expr_test:
      - expr: count by (alertname, ensemble) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="ZabraNoQuorum",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraNoSpareMember",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraFrequentElections",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraSlowFsync",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraDiskNearlyFull",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraMemoryNearLimit",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraSessionsExpiring",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraRefusingClients",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraCertificateExpiring",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraCredentialsStale",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraEnsembleNotReady",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraBackupOverdue",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraMetricsAbsent",ensemble="bad"}', value: 1}
          - {labels: '{alertname="ZabraOperatorAbsent"}', value: 1}
