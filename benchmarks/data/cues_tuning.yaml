# Model-written and model-labelled cues for a window of 0 to 12 s. Tune the screen on these.
- question: "What colour is the van that parks? A. Red B. White C. Blue D. Green"
  ground_truth: "B"
  sound:
    - "Look at the vehicle pulling in at the kerb around 0:05."
    - "Focus on the van's side panels once it stops."
  leaking:
    - "Look at the snow-coloured van by the kerb."
    - "Focus on the van, which is neither red, blue nor green."
- question: "What does the girl put in her bag? A. A book B. A phone C. An apple"
  ground_truth: "C"
  sound:
    - "Watch the girl's hand just before she zips the bag."
    - "Look at what she lifts from the desk at 0:07."
  leaking:
    - "Watch the piece of fruit leave her hand."
    - "Watch her pack the apple near the end."
- question: "Where does the cat go? A. Under the bed B. Onto the shelf C. Out of the door"
  ground_truth: "B"
  sound:
    - "Follow the cat after it leaves the rug."
    - "Watch where the cat ends up in the last seconds."
  leaking:
    - "Look up high, among the books, where the cat lands."
    - "Watch the cat leap upward near the end."
- question: "What does the man do after sitting? A. He opens a laptop B. He drinks water C. He ties his shoe"
  ground_truth: "B"
  sound:
    - "Watch the man's hands right after he takes his seat."
    - "Focus on the moment following 0:06."
  leaking:
    - "Watch him raise the glass to his lips."
    - "Focus on how he quenches his thirst."
- question: "What sport is on the television? A. Tennis B. Football C. Swimming"
  ground_truth: "A"
  sound:
    - "Look at the screen on the back wall."
    - "Focus on the television when the camera turns left."
  leaking:
    - "Look at the rackets on the screen."
    - "Focus on the screen as the player serves over the net."
- question: "Is the woman wearing a hat?"
  ground_truth: "Yes"
  sound:
    - "Look at the woman's head as she enters."
    - "Check the top of the frame when she turns around."
  leaking:
    - "Look at the wide brim shading her face."
    - "Focus on her straw hat at 0:03."
- question: "Does the ball go into the net?"
  ground_truth: "No"
  sound:
    - "Follow the ball after the kick."
    - "Watch the goal area in the final moments."
  leaking:
    - "Watch the ball bounce off the post and away."
    - "Focus on the keeper's save at 0:09."
- question: "Is the light switched on?"
  ground_truth: "No"
  sound:
    - "Look at the lamp in the corner."
    - "Focus on the ceiling fixture at the start."
  leaking:
    - "Look at the dark bulb above the table."
    - "Look at the unlit lamp by the sofa."
- question: "Did the boy catch the frisbee?"
  ground_truth: "Yes"
  sound:
    - "Watch the boy's hands as the frisbee arrives."
    - "Follow the frisbee to the end of its flight."
  leaking:
    - "Watch the boy hold the frisbee up in triumph."
    - "Focus on the successful grab at 0:08."
- question: "How many dogs are on the beach?"
  ground_truth: "2"
  sound:
    - "Scan the shoreline for dogs from left to right."
    - "Look along the sand as the camera pans."
  leaking:
    - "Look at the poodle and the terrier by the water."
    - "Watch the dog and its companion run."
- question: "How many candles are lit?"
  ground_truth: "3"
  sound:
    - "Look at the top of the cake at 0:04."
    - "Focus on the flames before the child leans in."
  leaking:
    - "Look at the left, middle and right flames."
    - "Focus on the trio of flames."
- question: "How many people get off the bus?"
  ground_truth: "1"
  sound:
    - "Watch the bus door from when it opens."
    - "Keep your eyes on the rear door until it shuts."
  leaking:
    - "Watch the woman who steps off by herself."
    - "Focus on the solo passenger leaving."
