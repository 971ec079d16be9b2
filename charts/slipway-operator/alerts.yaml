# A Prometheus rule file. templates/monitoring.yaml puts it into a PrometheusRule.
# Each expression drops the pod's labels, so that a new leader does not start an alert anew.
groups:
  - name: slipway
    rules:
      - alert: SlipwayOperatorDown
        expr: absent(up{job="slipway-operator"} == 1)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The Slipway operator is down, so nothing is upgraded, rolled back or reported.
          description: "Run: kubectl get pods --all-namespaces --selector app.kubernetes.io/name=slipway-operator"
      - alert: SlipwayInstallationStalled
        expr: max by (name, reason) (slipway_installation_condition{type="Stalled", status="True", reason!~"RollbackFailed|Halted"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Installation {{ $labels.name }} has stalled ({{ $labels.reason }}).
          description: "Run: kubectl describe installation.slipway.dev {{ $labels.name }}"
      - alert: SlipwayUpgradeNotRolledBack
        expr: max by (name) (max_over_time(slipway_installation_condition{type="Stalled", status="True", reason=~"RollbackFailed|Halted"}[5m]))
        labels: {severity: critical}
        annotations:
          summary: An upgrade of Installation {{ $labels.name }} has failed, and was not rolled back.
          description: "Run: kubectl describe installation.slipway.dev {{ $labels.name }}"
      - alert: SlipwayInstallationNotReady
        expr: max by (name) (slipway_installation_condition{type="Ready", status!="True", reason!="Progressing"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Installation {{ $labels.name }} is not ready.
          description: "Run: kubectl describe installation.slipway.dev {{ $labels.name }}"
      - alert: SlipwayInstallationRetrying
        expr: max by (name) (slipway_installation_condition{type="Reconciling", reason="Retrying"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing to reconcile Installation {{ $labels.name }}.
          description: "Run: kubectl describe installation.slipway.dev {{ $labels.name }}"
      - alert: SlipwayReleaseWithdrawn
        expr: max by (name) (slipway_installation_condition{type="Withdrawn", status="True"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Installation {{ $labels.name }} runs a withdrawn release.
          description: "Run: kubectl describe installation.slipway.dev {{ $labels.name }}"
      - alert: SlipwayFeedStalled
        expr: max by (name) (slipway_installation_condition{type="FeedReady", status="False"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Installation {{ $labels.name }} cannot use its feed, so upgrades and withdrawals go unseen.
          description: "Run: kubectl describe installation.slipway.dev {{ $labels.name }}"
      - alert: SlipwayFleetStalled
        expr: max by (name, reason) (slipway_fleet_condition{type="Stalled", status="True"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Fleet {{ $labels.name }} has stalled ({{ $labels.reason }}).
          description: "Run: kubectl describe fleet.slipway.dev {{ $labels.name }}"
      - alert: SlipwayNotificationsFailing
        expr: max by (kind, name, receiver) (slipway_notification_receiver_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Receiver {{ $labels.receiver }} of {{ $labels.kind }} {{ $labels.name }} fails. An upgrade that needs a notice waits for it.
          description: "Run: kubectl describe {{ $labels.kind | toLower }}.slipway.dev {{ $labels.name }}"
