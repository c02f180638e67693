# Prometheus rules. Scrape the metrics port under the job name `facejury`, or by the pods' annotations with their labels.
groups:
  - name: facejury
    rules:
      # A server exports facejury_release once it has started, so one that is compiling its engines doesn't match.
      - alert: FacejuryDown
        expr: >-
          (facejury_healthy == 0 or up == 0) and on (job, instance, pod) last_over_time(facejury_release[1d])
        for: 1m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} returns no verdicts." }

      - alert: FacejuryNotStarting
        expr: >-
          (up{job="facejury"} or up{app="facejury"})
          unless on (job, instance, pod) last_over_time(facejury_release[1d])
        for: 35m # longer than the startup probe allows
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} has not started. Its log has the cause." }

      - alert: FacejuryRestarting
        expr: increase(facejury_restarts_total[15m]) > 2
        labels: { severity: page }
        annotations: { summary: "Triton on {{ $labels.instance }} restarts repeatedly. The server's log has the cause." }

      - alert: FacejuryFailing
        expr: >-
          increase(facejury_errors_total[5m]) > 0
          or increase(facejury_reasons_total{reason="detector_failed"}[5m]) > 0
        labels: { severity: page }
        annotations: { summary: "A model on {{ $labels.instance }} is failing, or the decision log can't be written." }

      - alert: FacejuryOverloaded
        expr: avg_over_time(nv_inference_pending_request_count{model=~"facejury.*"}[2m]) > 6
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The queue of {{ $labels.model }} on {{ $labels.instance }} stays long. Add replicas." }

      - alert: FacejuryAttackWave
        expr: >-
          sum(increase(facejury_decisions_total{decision="reject"}[10m]))
          > 20 + 0.05 * sum(increase(facejury_decisions_total[10m]))
        labels: { severity: page }
        annotations: { summary: Over 5% of logins are rejected. Real traffic gives about 1%. }

      - alert: FacejuryStopsTooMany
        expr: >-
          sum(increase(facejury_decisions_total{decision!="accept"}[1h]))
          > 50 + 0.25 * sum(increase(facejury_decisions_total[1h]))
        labels: { severity: ticket }
        annotations: { summary: "Over 25% of logins are not accepted. See the reasons, and calibrate on your cameras." }

      - record: detector:facejury_detector_score:mean1h
        expr: >-
          sum by (release, detector) (rate(facejury_detector_score_sum[1h]))
          / sum by (release, detector) (increase(facejury_detector_score_count[1h]) > 200) * 3600

      - alert: FacejuryDrift
        expr: abs(detector:facejury_detector_score:mean1h - detector:facejury_detector_score:mean1h offset 1d) > 0.1
        for: 30m
        labels: { severity: ticket }
        annotations: { summary: "The mean score of {{ $labels.detector }} has moved by over 0.1 since yesterday." }

      - alert: FacejuryReleaseRefused
        expr: increase(facejury_rollouts_total{outcome=~"refused|pending"}[15m]) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} has not switched to a new release, and still serves the old one." }
