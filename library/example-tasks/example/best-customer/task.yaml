answer: 105.50
