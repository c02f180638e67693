rule_files: [../../docker/monitoring/alerts.yaml]
evaluation_interval: 5m
tests:
  - name: ordinary traffic is quiet, and a wave of attacks is not
    interval: 1m
    input_series:
      - { series: 'facejury_decisions_total{decision="accept"}', values: 0+90x60 }
      - { series: 'facejury_decisions_total{decision="reject"}', values: 0+1x30 60+30x29 }
      - { series: facejury_healthy, values: 1x60 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS)
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="FacejuryAttackWave"}', value: 1 }]

  - name: a detector's mean moves from 0.2 to 0.5 overnight
    interval: 5m
    input_series:
      - { series: 'facejury_detector_score_count{release="r",detector="d"}', values: 0+100x360 }
      - { series: 'facejury_detector_score_sum{release="r",detector="d"}', values: 0+20x320 6450+50x39 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 26h, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 29h
        exp_samples: [{ labels: '{alertname="FacejuryDrift"}', value: 1 }]

  - name: under annotation scraping, a compiling pod is quiet until it outlasts its startup probe
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods",app="facejury",pod="new"}', values: 1x60 }
      - { series: 'facejury_healthy{job="kubernetes-pods",app="facejury",pod="new"}', values: 0x60 }
      - { series: 'up{job="kubernetes-pods",app="other",pod="other"}', values: 0x60 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: [] }
      - expr: count by (alertname, pod) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: [{ labels: '{alertname="FacejuryNotStarting",pod="new"}', value: 1 }]

  - name: under annotation scraping, a started pod that is unreachable or unhealthy pages
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods",pod="unreachable"}', values: 1x9 0x20 }
      - { series: 'facejury_release{job="kubernetes-pods",pod="unreachable",release="r"}', values: 1x9 stale }
      - { series: 'facejury_healthy{job="kubernetes-pods",pod="unhealthy"}', values: 1x9 0x20 }
      - { series: 'facejury_release{job="kubernetes-pods",pod="unhealthy",release="r"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="FacejuryDown"}', value: 2 }]
