# For promtool test rules, beside the rules that the operator's chart renders.
rule_files: [rules.yaml]
tests:
  - name: nothing fires for a healthy product, a long upgrade or a short outage
    interval: 1m
    input_series:
      - {series: 'up{job="slipway-operator", pod="a"}', values: 1x90}
      - {series: 'up{job="slipway-operator", pod="b"}', values: 0x90}
      - {series: 'slipway_installation_condition{name="well", type="Ready", status="True", reason="Healthy"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="busy", type="Ready", status="Unknown", reason="Progressing"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="busy", type="Reconciling", status="True", reason="Validation"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="well", type="FeedReady", status="False", reason="FeedUnavailable"}', values: 1x20 stale}
      - {series: 'slipway_notification_receiver_failing{kind="Fleet", name="well", receiver="ops"}', values: 1x10 0x80}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: each fault fires its alert, and no other
    interval: 1m
    input_series:
      - {series: 'up{job="slipway-operator"}', values: 0x90}
      - {series: 'slipway_installation_condition{name="a", type="Stalled", status="True", reason="Failed"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="b", type="Stalled", status="True", reason="RollbackFailed"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="c", type="Ready", status="Unknown", reason="Unreachable"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="d", type="Reconciling", status="True", reason="Retrying"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="e", type="Withdrawn", status="True", reason="Withdrawn"}', values: 1x90}
      - {series: 'slipway_installation_condition{name="f", type="FeedReady", status="False", reason="FeedExpired"}', values: 1x90}
      - {series: 'slipway_fleet_condition{name="g", type="Stalled", status="True", reason="Failed"}', values: 1x90}
      - {series: 'slipway_notification_receiver_failing{kind="Fleet", name="h", receiver="ops"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="SlipwayOperatorDown"}', value: 1}
          - {labels: '{alertname="SlipwayInstallationStalled", name="a"}', value: 1}
          - {labels: '{alertname="SlipwayUpgradeNotRolledBack", name="b"}', value: 1}
          - {labels: '{alertname="SlipwayInstallationNotReady", name="c"}', value: 1}
          - {labels: '{alertname="SlipwayInstallationRetrying", name="d"}', value: 1}
          - {labels: '{alertname="SlipwayReleaseWithdrawn", name="e"}', value: 1}
          - {labels: '{alertname="SlipwayFeedStalled", name="f"}', value: 1}
          - {labels: '{alertname="SlipwayFleetStalled", name="g"}', value: 1}
          - {labels: '{alertname="SlipwayNotificationsFailing", name="h"}', value: 1}

  - name: a new leader does not start the wait anew
    interval: 1m
    input_series:
      - {series: 'slipway_notification_receiver_failing{kind="Fleet", name="tern", receiver="ops", pod="a"}', values: 1x10 stale}
      - {series: 'slipway_notification_receiver_failing{kind="Fleet", name="tern", receiver="ops", pod="b"}', values: _x10 1x10}
    alert_rule_test:
      - alertname: SlipwayNotificationsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Fleet, name: tern, receiver: ops}
            exp_annotations:
              summary: Receiver ops of Fleet tern fails. An upgrade that needs a notice waits for it.
              description: "Run: kubectl describe fleet.slipway.dev tern"
