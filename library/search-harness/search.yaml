results: 10       # passages shown for each query, 1 to 25
compress: true    # show only each passage's best sentences
sentences: 4      # 1 to 12
warm_start: 8     # documents of the first search that start out curated, 0 to 30
recent_turns: 5   # turns shown in full, 1 to 10
store_text: true  # false, with `compress: false`, is how Harness-1's released evaluator behaves
