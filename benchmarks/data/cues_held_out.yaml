# Model-written and model-labelled cues for a window of 0 to 12 s. Report on these, and tune on nothing here.
- question: "What is the chef adding to the pan? A. Garlic B. Butter C. Rice D. Wine"
  ground_truth: "D"
  sound:
    - "Watch the chef's left hand above the pan at 0:06."
    - "Focus on the pan just after the flame is lowered."
  leaking:
    - "Watch the chef pour from the corked bottle."
    - "Focus on the splash of wine at 0:06."
- question: "Which way does the car turn? A. Left B. Right C. It goes straight"
  ground_truth: "A"
  sound:
    - "Watch the car as it reaches the junction."
    - "Follow the front wheels in the last three seconds."
  leaking:
    - "Watch the car swing to the left at the junction."
    - "Watch the car, which does not go right or straight."
- question: "What animal crosses the road? A. A deer B. A fox C. A cow D. A rabbit"
  ground_truth: "A"
  sound:
    - "Look at the road ahead around 0:04."
    - "Watch the edge of the headlight beam."
  leaking:
    - "Look for the antlers in the headlights."
    - "Watch the stag step out from the trees."
- question: "What is written on the door? A. Exit B. Staff only C. Welcome"
  ground_truth: "B"
  sound:
    - "Look at the sign at eye level on the door."
    - "Focus on the lettering when the camera moves closer."
  leaking:
    - "Look at the sign that keeps everyone but employees out."
    - "Focus on the words Staff only."
- question: "What does the child build? A. A tower B. A bridge C. A car"
  ground_truth: "A"
  sound:
    - "Watch the blocks in front of the child near the end."
    - "Look at the rug once the child sits back."
  leaking:
    - "Watch the blocks stack higher and higher."
    - "The correct choice is the first one."
- question: "How is the weather? A. Sunny B. Rainy C. Snowy D. Foggy"
  ground_truth: "B"
  sound:
    - "Look at the sky and the pavement at the start."
    - "Focus on the view through the window."
  leaking:
    - "Look at the umbrellas and the puddles."
    - "Focus on the drops running down the glass."
- question: "What instrument does she play? A. Violin B. Piano C. Flute D. Drums"
  ground_truth: "B"
  sound:
    - "Watch her hands once she sits down."
    - "Look at the centre of the stage from 0:03."
  leaking:
    - "Watch her fingers on the black and white keys."
    - "Look at (B) as she begins."
- question: "What happens to the glass? A. It is filled B. It falls and breaks C. It is washed"
  ground_truth: "B"
  sound:
    - "Keep your eyes on the glass after the elbow moves."
    - "Watch the table's edge around 0:08."
  leaking:
    - "Look at the shards on the floor."
    - "Watch the glass as it falls and breaks."
- question: "What colour is the runner's shirt? A. Yellow B. Black C. Purple"
  ground_truth: "A"
  sound:
    - "Look at the runner's torso as he passes the camera."
    - "Focus on the lead runner at the finish line."
  leaking:
    - "Look at the runner's lemon-coloured top."
    - "Focus on the shirt, which matches a ripe banana."
- question: "Where does he leave the keys? A. On the hook B. In his pocket C. In a bowl"
  ground_truth: "C"
  sound:
    - "Follow the keys after he shuts the door."
    - "Watch his right hand in the hallway."
  leaking:
    - "Listen for the keys landing in the ceramic dish."
    - "Watch him skip the hook and his pocket."
- question: "What will the diver do next? A. Jump into the pool B. Climb down C. Wave to the crowd"
  ground_truth: "A"
  sound:
    - "Watch the diver's posture at the very end."
    - "Focus on the diver's knees and arms."
  leaking:
    - "Watch the diver about to plunge into the water."
    - "Focus on how she gets ready to leap."
- question: "Which tool does the worker use? A. A hammer B. A saw C. A drill"
  ground_truth: "C"
  sound:
    - "Look at what the worker takes from the bench."
    - "Watch the worker's hands near the plank at 0:07."
  leaking:
    - "Watch the spinning bit bore into the plank."
    - "Look at the worker drilling the plank."
- question: "Is the door locked at the end?"
  ground_truth: "Yes"
  sound:
    - "Watch the handle in the final seconds."
    - "Look at the door when she comes back to it."
  leaking:
    - "Watch her turn the key and fail to reopen it."
    - "Notice that the door is locked at 0:11."
- question: "Is anyone sitting on the bench?"
  ground_truth: "No"
  sound:
    - "Look at the bench under the tree."
    - "Check the bench as the camera passes it."
  leaking:
    - "Look at the empty bench under the tree."
    - "Nobody is on the bench at 0:05."
- question: "Does the man smile?"
  ground_truth: "Yes"
  sound:
    - "Focus on the man's face after the joke."
    - "Watch his mouth around 0:07."
  leaking:
    - "Focus on the man's broad grin."
    - "Watch his face light up with delight."
- question: "Is the tap running?"
  ground_truth: "No"
  sound:
    - "Look at the sink at the start."
    - "Check whether water comes from the tap."
  leaking:
    - "Look at the dry basin below the tap."
    - "Focus on the tap, which stays off."
- question: "Did the cyclist stop at the light?"
  ground_truth: "No"
  sound:
    - "Watch the cyclist as she nears the crossing."
    - "Follow the bicycle's wheels when the light changes."
  leaking:
    - "Watch the cyclist sail straight through the red light."
    - "Focus on how she keeps pedalling past the signal."
- question: "Is there a picture on the wall?"
  ground_truth: "Yes"
  sound:
    - "Scan the wall behind the sofa."
    - "Look above the fireplace when the camera tilts."
  leaking:
    - "Look at the framed landscape above the sofa."
    - "There is a picture behind the sofa."
- question: "Does the baby drop the spoon?"
  ground_truth: "Yes"
  sound:
    - "Watch the baby's hand from 0:04 to 0:08."
    - "Keep your eyes on the spoon throughout."
  leaking:
    - "Watch the spoon hit the floor."
    - "Watch the mother pick the spoon up off the ground."
- question: "Is the laptop open?"
  ground_truth: "Yes"
  sound:
    - "Look at the desk on the right side."
    - "Focus on the laptop when the woman walks by."
  leaking:
    - "Look at the spreadsheet glowing on the laptop's screen."
    - "Focus on the open laptop."
- question: "How many birds sit on the wire?"
  ground_truth: "4"
  sound:
    - "Scan the wire from pole to pole."
    - "Look at the top of the frame at 0:02."
  leaking:
    - "Look at the four birds on the wire."
    - "Look at the two pairs of birds."
- question: "How many times does she knock?"
  ground_truth: "2"
  sound:
    - "Watch her hand at the door from 0:03."
    - "Count each movement of her fist."
  leaking:
    - "Watch her knock and then knock again."
    - "Focus on the double knock."
- question: "How many cars pass the gate?"
  ground_truth: "0"
  sound:
    - "Watch the road by the gate for the whole clip."
    - "Keep your eyes on the gateway from the start."
  leaking:
    - "Watch the road, which stays deserted."
    - "No cars pass the gate."
- question: "How many plates are on the table?"
  ground_truth: "3"
  sound:
    - "Look at the table once it is laid."
    - "Scan the tabletop in the overhead shot."
  leaking:
    - "Look at the plates of the father, the mother and the son."
    - "Look at the 3 plates at 0:05."
- question: "How many players wear gloves?"
  ground_truth: "1"
  sound:
    - "Look at each player's hands in the line-up."
    - "Focus on the hands during the close-up at 0:09."
  leaking:
    - "Look at the goalkeeper, since everyone else is bare-handed."
    - "Focus on the lone gloved player."
- question: "How many balloons burst?"
  ground_truth: "5"
  sound:
    - "Watch the balloons as the darts are thrown."
    - "Follow the board from the first throw onwards."
  leaking:
    - "Count as many bursts as a hand has fingers."
    - "Watch until the fifth and last burst."
